"""The selected texts with the teacher's labels, held in a temporary file."""

import pickle
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO

from uie_distill.common.errors import log
from uie_distill.core.records import Example
from uie_distill.teacher.answers import Answer
from uie_distill.teacher.conversion import AnswerConverter
from uie_distill.teacher.coverage import list_labels
from uie_distill.teacher.protocol import LabellingJob

_UNANSWERED = -1


class LabelledTexts:
    """Examples by their index in the selection, so their order does not depend on the order in which answers arrived.

    Of two answers on one text the later wins, which lets a user append a correction.
    """

    def __init__(self, temporary_file: IO[bytes], text_count: int) -> None:
        self._file = temporary_file
        self._offsets = array("q", [_UNANSWERED]) * text_count
        self.label_counts = Counter[str]()
        self.character_count = 0

    def add_answers(self, answers: Iterable[Answer], job: LabellingJob, converter: AnswerConverter) -> None:
        unused_count = 0
        for answer in answers:
            segments = _convert_selected_segments(answer, job, converter)
            unused_count += not segments
            for index, example in segments.items():
                self._offsets[index] = self._file.tell()
                pickle.dump(example, self._file)
                self.label_counts.update(list_labels(example, converter.schema))
                self.character_count += len(example.text)
        if unused_count:
            log.info("%s recorded answers are on texts that are not selected; they stay in the file.", f"{unused_count:,}")

    def count_unanswered(self) -> int:
        return self._offsets.count(_UNANSWERED)

    def is_answered(self, index: int) -> bool:
        return self._offsets[index] != _UNANSWERED

    def read_examples(self, indices: Iterable[int]) -> Iterator[Example]:
        for index in filter(self.is_answered, indices):
            self._file.seek(self._offsets[index])
            yield pickle.load(self._file)


def _convert_selected_segments(answer: Answer, job: LabellingJob, converter: AnswerConverter) -> dict[int, Example]:
    find_index = job.selection.find_index
    if (index := find_index(answer.text)) is not None:
        return {index: converter.convert(answer)}
    if all(find_index(text) is None for text in job.profile.split_text(answer.text)):
        return {}
    segments = job.profile.split_example(converter.convert(answer))
    return {index: segment for segment in segments if (index := find_index(segment.text)) is not None}
