"""One text -> the labels in a chat model's reply, with retries. Many threads share one client."""

import random
import threading
import time
from typing import NamedTuple

import httpx2
import openai

from uie_distill.common.errors import UserError, log
from uie_distill.common.json_types import JsonObject, JsonValue
from uie_distill.teacher.answers import TokenUsage, parse_usage, sum_usage
from uie_distill.teacher.chat.endpoint import Endpoint
from uie_distill.teacher.chat.failures import (
    RESUME_HINT,
    TEXT_SPECIFIC_ERROR,
    Cause,
    RequestError,
    classify_status,
    find_stop_reason,
)
from uie_distill.teacher.chat.parameters import RequestParameters
from uie_distill.teacher.chat.prompt import Prompt
from uie_distill.teacher.chat.reply import ReplyLabels, parse_reply

INITIAL_RETRY_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 10.0
_MAX_RETRY_AFTER_SECONDS = 300.0  # a longer wait is a daily limit; the job stops instead
_CONNECT_TIMEOUT_SECONDS = 10.0
_NOTICE_INTERVAL_SECONDS = 30.0
_MAX_BILLED_ATTEMPTS = 2  # an unusable reply is charged for, and often repeats
_MAX_DETAIL_LENGTH = 400


class Outcome(NamedTuple):
    text: str
    labels: ReplyLabels | RequestError
    usage: TokenUsage  # of all attempts


class ChatClient:
    def __init__(
        self, endpoint: Endpoint, model: str, prompt: Prompt, parameters: RequestParameters, timeout: float, retries: int
    ) -> None:
        self._endpoint = endpoint
        self._model = model
        self._prompt = prompt
        self._parameters = parameters
        self._retries = retries
        self._has_reply = False
        self._next_notice_time = 0.0
        self._client = openai.OpenAI(
            api_key=endpoint.api_key or "none",  # the library requires one, even for a local server
            base_url=endpoint.url,
            max_retries=0,  # its retries ignore the body: they would repeat billing errors and miss a bad 200
            timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT_SECONDS)),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),  # texts go to --chat_url alone
        )

    def close(self) -> None:
        self._client.close()

    def request_labels(self, text: str, cancelled: threading.Event) -> Outcome:
        """Raise UserError if the job cannot continue. A failure of this text alone is returned."""
        usages: list[TokenUsage | None] = []
        attempt = 0
        while True:
            try:
                completion = self._send_negotiated(text)
                usages.append(parse_usage(completion.get("usage")))
                return Outcome(text, self._read_completion(completion), sum_usage(usages))
            except RequestError as error:
                may_retry = error.may_retry and attempt < self._retries and len(usages) < _MAX_BILLED_ATTEMPTS
                if may_retry and self._wait_before_retry(error, attempt, cancelled):
                    attempt += 1
                    continue
                if error.cause in (Cause.RATE_LIMIT, Cause.DISCONNECTED):
                    raise error.build_stop_error() from None
                return Outcome(text, error, sum_usage(usages))

    def _wait_before_retry(self, error: RequestError, attempt: int, cancelled: threading.Event) -> bool:
        """Return False if the server asks for too long a wait, or the job ends meanwhile."""
        if error.cause in (Cause.TRUNCATED, Cause.MALFORMED):
            return not cancelled.is_set()
        backoff = min(INITIAL_RETRY_SECONDS * 2**attempt, _MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)
        seconds = error.retry_after or backoff
        if seconds > _MAX_RETRY_AFTER_SECONDS:
            return False
        if time.monotonic() >= self._next_notice_time:
            self._next_notice_time = time.monotonic() + _NOTICE_INTERVAL_SECONDS
            log.info("Retrying after %s", error.detail)
        return not cancelled.wait(seconds)

    def _send_negotiated(self, text: str) -> JsonObject:
        """Replace refused parameters. Later requests use a replacement only once it has worked."""
        parameters = initial_parameters = self._parameters
        while True:
            try:
                completion = self._send_request(text, parameters)
            except RequestError as error:
                if error.cause != Cause.REJECTED:
                    raise
                parameters = self._replace_refused_parameter(parameters, error)
            else:
                if parameters is not initial_parameters:
                    self._parameters = parameters
                self._has_reply = True
                return completion

    def _replace_refused_parameter(self, parameters: RequestParameters, error: RequestError) -> RequestParameters:
        if fallback := parameters.fall_back(error.detail):
            return fallback
        if self._has_reply or TEXT_SPECIFIC_ERROR.search(error.detail):
            raise error
        if name := parameters.find_user_field(error.detail):
            raise UserError(f'The server refuses "{name}" of --chat_parameters. Change or remove it.\n  {error.detail}')
        if fallback := parameters.fall_back("response_format"):  # the field that most servers differ in
            return fallback
        raise error

    def _format_detail(self, value: JsonValue) -> str:
        return " ".join(self._endpoint.redact(str(value)).split())[:_MAX_DETAIL_LENGTH]

    def _build_stop_error(self, reason: str, detail: str) -> UserError:
        address = self._endpoint.redact(self._endpoint.url)
        hint = f" {RESUME_HINT}" if self._has_reply else ""
        return UserError(f'Cannot use "{self._model}" at {address}: {reason}.{hint}\n  {detail}')

    def _send_request(self, text: str, parameters: RequestParameters) -> JsonObject:
        body = {"model": self._model, "messages": self._prompt.build_messages(text), **parameters.to_json()}
        try:
            response = self._client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            raise self._explain_status(error.response) from None
        except openai.APIConnectionError as error:
            raise self._explain_connection_error(error) from None
        try:
            completion = response.json()
        except (ValueError, RecursionError):
            completion = None
        if isinstance(completion, dict) and isinstance(completion.get("choices"), list) and completion["choices"]:
            return completion
        detail = f"HTTP {response.status_code} without a completion: {self._format_detail(response.text)}"
        if not self._has_reply and "html" in response.headers.get("content-type", ""):
            raise self._build_stop_error("this is a web page, not an API. Check --chat_url", detail)
        raise RequestError(Cause.SERVER_ERROR, detail)

    def _explain_status(self, response: httpx2.Response) -> UserError | RequestError:
        detail = f"HTTP {response.status_code}: {self._format_detail(response.text)}"
        if reason := find_stop_reason(response.status_code, response.text, self._endpoint.host):
            return self._build_stop_error(reason, detail)
        return classify_status(response.status_code, detail, response.headers)

    def _explain_connection_error(self, error: openai.APIConnectionError) -> UserError | RequestError:
        cause = error.__cause__ or error
        detail = f"{type(cause).__name__}: {self._format_detail(cause)}"
        is_unreachable = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if is_unreachable and not self._has_reply:
            return self._build_stop_error("no connection. Check --chat_url, and that the server is running", detail)
        if is_unreachable:
            return RequestError(Cause.DISCONNECTED, detail)
        hint = "; see --chat_timeout" if isinstance(error, openai.APITimeoutError) else ""
        return RequestError(Cause.SERVER_ERROR, detail + hint)

    def _read_completion(self, completion: JsonObject) -> ReplyLabels:
        choice = completion["choices"][0]
        message = choice.get("message") if isinstance(choice, dict) else None
        if not isinstance(message, dict):
            raise RequestError(Cause.SERVER_ERROR, f"a completion without a message: {self._format_detail(choice)}")
        finish_reason = choice.get("finish_reason")
        content = _get_text_content(message.get("content"))
        if finish_reason == "length":
            raise RequestError(Cause.TRUNCATED, self._format_detail(content))
        if finish_reason == "content_filter" or message.get("refusal"):
            raise RequestError(Cause.REFUSED, self._format_detail(message.get("refusal") or finish_reason), may_retry=False)
        if finish_reason in ("insufficient_system_resource", "aborted", "abort", "error"):
            raise RequestError(Cause.SERVER_ERROR, f"finish_reason {finish_reason}")
        labels = parse_reply(self._endpoint.redact_labels(content))
        if labels is None:
            raise RequestError(Cause.MALFORMED, self._format_detail(content))
        return labels


def _get_text_content(content: JsonValue) -> str:
    """Some servers send a list of typed parts."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
