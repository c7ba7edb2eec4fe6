"""A chat model behind an OpenAI-compatible API as the teacher."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.errors import UserError, import_optional, log
from uie_distill.common.hashes import compute_fingerprint
from uie_distill.common.reading import read_text
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.inference.protocol import Model
from uie_distill.options.mappings import read_mapping
from uie_distill.teacher.answer_model import AnswerModel
from uie_distill.teacher.answers import Answer, TokenUsage, sum_usage
from uie_distill.teacher.chat.concurrency import map_concurrently
from uie_distill.teacher.chat.endpoint import Endpoint
from uie_distill.teacher.chat.failures import Cause, RequestError
from uie_distill.teacher.chat.parameters import RequestParameters, validate_user_fields
from uie_distill.teacher.chat.prompt import Prompt, build_answer_schema, select_examples, validate_descriptions
from uie_distill.teacher.chat.reply import ReplyAligner
from uie_distill.teacher.live import LiveTeacher
from uie_distill.teacher.protocol import LabellingJob, TeacherRequest

if TYPE_CHECKING:
    from uie_distill.teacher.chat.client import ChatClient

_MAX_CONSECUTIVE_FAILURES = 20  # texts in a row without an answer
_TEXT_FILE_NAME = re.compile(r"\S+\.(txt|md)")  # a mistyped path must not become the instructions


def _read_instructions(value: str | None, encoding: str) -> str | None:
    """`value` is the instructions, or the path of a file that holds them."""
    if value and (os.path.isfile(value) or _TEXT_FILE_NAME.fullmatch(value)):
        return read_text(value, encoding).strip()
    return value


class ChatTeacher(LiveTeacher):
    def __init__(self, request: TeacherRequest) -> None:
        super().__init__(request)
        options = request.options
        self._request = request
        self._descriptions = validate_descriptions(
            read_mapping(options.label_descriptions, "--label_descriptions"), self.schema
        )
        self._instructions = _read_instructions(options.chat_instructions, options.encoding)
        self._user_fields = validate_user_fields(read_mapping(options.chat_parameters, "--chat_parameters"))
        self._examples = select_examples(request.gold_examples, self.schema, options.chat_example_count)
        self._prompt = Prompt.build(self.schema, self._descriptions, self._instructions, self._examples)
        self._answers_path: Path | None = None

    @classmethod
    def match_request(cls, request: TeacherRequest) -> Self | None:
        options = request.options
        if options.chat_model and options.model_path:
            raise UserError("--chat_model and --model_path both name a teacher. Give one.")
        return cls(request) if options.chat_model else None

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint.resolve(self.options.chat_url)

    def get_identity(self) -> str:
        """The address and the quoted examples are not part of it: a new port or more gold data must not discard answers."""
        options = self.options
        prompt_settings = [self._descriptions, self._instructions, options.chat_example_count]
        return compute_fingerprint("chat", options.chat_model, self.schema.to_json(), prompt_settings, self._user_fields)

    def get_seen_texts(self) -> SeenTexts:
        return SeenTexts.from_texts(example.text for example in self._examples)

    def format_prompt(self) -> str:
        return self._prompt.format()

    def open_model(self, answers_path: Path | None = None) -> Model:
        return AnswerModel(self, self._request, answers_path or self._find_cache_path())

    def _find_cache_path(self) -> Path:
        if self.options.teacher_outputs:
            return Path(self.options.teacher_outputs)
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "uie-distill", "chat")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = directory / f"{compute_fingerprint(self.get_identity(), self._endpoint.url)}.jsonl"
        log.info("The chat model's answers are kept in %s. Delete it to request them again.", path)
        return path

    def collect_answers(self, job: LabellingJob) -> Iterator[Answer]:
        self._answers_path = job.answers_path
        return super().collect_answers(job)

    def _create_client(self) -> "ChatClient":
        import_optional("openai", "chat")
        from uie_distill.teacher.chat.client import ChatClient

        options = self.options
        parameters = RequestParameters.create(build_answer_schema(self.schema), options.chat_max_tokens, self._user_fields)
        model = str(options.chat_model)
        return ChatClient(self._endpoint, model, self._prompt, parameters, options.chat_timeout, options.chat_retries)

    def _check_consecutive_failures(self, failures: list[RequestError]) -> None:
        """Stop during an outage, or if the model has never answered. A rerun meets refused texts in a row, and continues."""
        if len(failures) < _MAX_CONSECUTIVE_FAILURES:
            return
        is_outage = all(error.cause == Cause.SERVER_ERROR for error in failures[-_MAX_CONSECUTIVE_FAILURES:])
        has_answers = self._answers_path is not None and self._answers_path.stat().st_size > 0
        if is_outage or not has_answers:
            raise failures[-1].build_stop_error()

    def answer_texts(self, texts: Iterable[str]) -> Iterator[list[Answer]]:
        diagnostics = Diagnostics()
        aligner = ReplyAligner(self.schema, diagnostics)
        consecutive_failures: list[RequestError] = []
        usage = TokenUsage()
        with closing(self._create_client()) as client:
            try:
                for outcome in map_concurrently(client.request_labels, texts, self.options.chat_concurrency):
                    usage = sum_usage([usage, outcome.usage])
                    if isinstance(outcome.labels, RequestError):
                        error = outcome.labels
                        location = f"text {outcome.text[:40]!r}: {error.detail}"
                        diagnostics.add(f"{{n}} texts have no answer: {error.cause.value}.", location)
                        consecutive_failures = [*consecutive_failures[-_MAX_CONSECUTIVE_FAILURES:], error]
                        self._check_consecutive_failures(consecutive_failures)
                    else:
                        consecutive_failures.clear()
                        result = aligner.build_result(outcome.text, outcome.labels)
                        yield [Answer(outcome.text, result, outcome.usage if any(outcome.usage) else None)]
            finally:
                self._log_summary(diagnostics, usage)

    def _log_summary(self, diagnostics: Diagnostics, usage: TokenUsage) -> None:
        for message in diagnostics.format_messages(fatal=False):
            log.warning("Warning: %s", self._endpoint.redact(message))
        if any(usage):
            log.info("The chat model used %s.", usage)
