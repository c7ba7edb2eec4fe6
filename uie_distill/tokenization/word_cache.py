"""Tokenization by word, with each word's tokens cached. Calling the library for whole texts is several times slower."""

import re
import unicodedata
from array import array

import numpy as np
import tokenizers

_MAX_WORD_COUNT = 200_000
_MAX_WORD_LENGTH = 40  # a longer word is unlikely to recur
_GAP_ID = -1  # of a record that only skips characters after a word's last token
_SURROGATE = re.compile("[\ud800-\udfff]")
# A word is a space or a Chinese character and what follows, up to the next one. No token crosses such a boundary.
_SPACED_WORD = re.compile(r".[^ ]*", re.DOTALL)
_SPACED_OR_CHINESE_WORD = re.compile(r".[^ \u4e00-\u9fff]*", re.DOTALL)


class WordCache(dict[str, bytes]):
    """Maps a word to one int32 record for each token: its ID, its end minus the previous end, and its length.

    The records hold no absolute offset, so a text's records are those of its words, concatenated.
    """

    def __init__(self, pipeline: tokenizers.Tokenizer, isolates_chinese_characters: bool) -> None:
        self._pipeline = pipeline
        self._word_pattern = _SPACED_OR_CHINESE_WORD if isolates_chinese_characters else _SPACED_WORD

    def encode_text(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the token IDs [n] and their offsets [n, 2]."""
        words = self._word_pattern.findall(text)
        records = np.frombuffer(b"".join(map(self.__getitem__, words)), np.int32).reshape(-1, 3)
        ids, end_steps, lengths = records.T
        ends = end_steps.cumsum(dtype=np.int32)
        is_token = ids != _GAP_ID
        columns = np.array([ends - lengths, ends]).compress(is_token, axis=1)  # each contiguous, for binary search
        return ids[is_token], columns.T

    def __missing__(self, word: str) -> bytes:
        records = self._build_records(word)
        if len(word) <= _MAX_WORD_LENGTH:
            if len(self) >= _MAX_WORD_COUNT:
                self.clear()
            self[word] = records
        return records

    def _build_records(self, word: str) -> bytes:
        # `encode_batch` would start the library's thread pool, which does not survive a fork.
        encoding = self._pipeline.encode(_SURROGATE.sub("\ufffd", word), add_special_tokens=False)
        offsets = encoding.offsets if word.isascii() else _extend_over_combining_marks(word, encoding.offsets)
        records = array("i")
        previous_end = 0
        for token_id, (start, end) in zip(encoding.ids, offsets, strict=True):
            records.extend((token_id, end - previous_end, end - start))
            previous_end = end
        if previous_end < len(word):
            records.extend((_GAP_ID, len(word) - previous_end, 0))
        return records.tobytes()


def _extend_over_combining_marks(word: str, offsets: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A normalizer drops or composes an accent that is a character of its own. The preceding token must still cover it."""
    extended = []
    for index, (start, end) in enumerate(offsets):
        next_start = offsets[index + 1][0] if index + 1 < len(offsets) else len(word)
        while end < next_start and unicodedata.category(word[end]) == "Mn":
            end += 1
        extended.append((start, end))
    return extended
