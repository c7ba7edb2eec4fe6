"""What a failed request means: stop the job, wait and retry, or leave one text without an answer."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum

from uie_distill.common.errors import UserError

_BILLING_CODES = re.compile("Arrearage|billing_not_active|credit_balance_exhausted|_spend_limit_exceeded")
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|\bmodel\b.{0,80}\bnot (exist|found)"
    r"|(invalid|unknown|unsupported|no such) model|supported api model names",
    re.IGNORECASE,
)
TEXT_SPECIFIC_ERROR = re.compile("data_inspection|context|content.(filter|policy|management|exists)|too long", re.IGNORECASE)
RESUME_HINT = "Recorded answers are kept: the same command requests only the missing ones."


class Cause(Enum):
    """Why a text has no answer. The value completes "N texts have no answer: "."""

    TRUNCATED = "the reply was cut off. Raise --chat_max_tokens, or turn reasoning off with --chat_parameters"
    MALFORMED = "the reply has no JSON object of the requested form"
    REFUSED = "the model or its content filter refused"
    REJECTED = "the server rejected the request"
    SERVER_ERROR = "the server failed or timed out on every attempt"
    RATE_LIMIT = "the server's rate limit or quota is exhausted. Check the account's balance, or lower --chat_concurrency"
    DISCONNECTED = "the connection to the server failed. Check that it is running"


class RequestError(Exception):
    """One attempt failed. `detail` holds the server's message, without the key."""

    def __init__(self, cause: Cause, detail: str, retry_after: float | None = None, may_retry: bool = True) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail
        self.retry_after = retry_after
        self.may_retry = may_retry

    def build_stop_error(self) -> UserError:
        return UserError(f"Labelling stopped: {self.cause.value}. {RESUME_HINT}\n  {self.detail}")


def parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asks to wait. Retry-After is a number or an HTTP date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None


def find_stop_reason(status: int, body: str, host: str) -> str | None:
    """Return the remedy if every other request would fail as this one did."""
    if status == 401:
        return "the key is missing or wrong. Set OPENAI_API_KEY"
    # DashScope reports its per-minute limit as insufficient_quota too, so elsewhere that code is retried.
    is_out_of_quota = "insufficient_quota" in body and host == "api.openai.com"
    if status == 402 or is_out_of_quota or _BILLING_CODES.search(body):
        return "the account has no balance left. Add credit"
    if status == 403:
        return "access is denied. Check that OPENAI_API_KEY may use --chat_model"
    if status in (400, 404, 422) and _UNKNOWN_MODEL.search(body):
        return "the server does not have this model. Check --chat_model"
    if status in (404, 405) or 300 <= status < 400:
        return "this address has no such API or model. Check --chat_url, which usually ends in /v1, and --chat_model"
    return None


def classify_status(status: int, detail: str, headers: Mapping[str, str]) -> RequestError:
    if status not in (408, 409, 429) and status < 500:
        return RequestError(Cause.REJECTED, detail, may_retry=False)
    cause = Cause.RATE_LIMIT if status == 429 else Cause.SERVER_ERROR
    return RequestError(cause, detail, parse_retry_after(headers), may_retry=headers.get("x-should-retry") != "false")
