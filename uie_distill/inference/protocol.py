"""What commands require of any model: a student, an export or a teacher."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from uie_distill.core.records import Example
from uie_distill.core.schema import Schema
from uie_distill.data.seen_texts import SeenTexts
from uie_distill.data.taskflow import TaskflowResult

type BatchCallback = Callable[[], None]


class Model(Protocol):
    """Both methods yield one item for each text, in input order.

    `threshold` is the minimum probability of a result; None is the one that the model was opened with.
    `between_batches` is called after each batch, also within one long text. It may use the model, or raise to cancel.
    """

    schema: Schema

    @property
    def seen_texts(self) -> SeenTexts: ...

    def extract_examples(
        self, texts: Iterable[str], threshold: float | None = None, between_batches: BatchCallback | None = None
    ) -> Iterator[Example]: ...

    def stream(
        self, texts: Iterable[str], threshold: float | None = None, between_batches: BatchCallback | None = None
    ) -> Iterator[TaskflowResult]: ...
