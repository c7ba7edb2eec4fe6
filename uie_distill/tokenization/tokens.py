"""Texts as token IDs with character offsets, for any supported vocabulary."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from uie_distill.tokenization.vocabularies import Vocabulary, load_vocabulary
from uie_distill.tokenization.word_cache import WordCache


class Tokens(NamedTuple):
    """One text's tokens, without [CLS] and [SEP]."""

    ids: np.ndarray  # [n]
    offsets: np.ndarray  # [n, 2], start and end in characters

    def find_covering_tokens(self, start: int, end: int) -> tuple[int, int] | None:
        """Return the indices of the first and the last token that overlap the characters `start` to `end - 1`."""
        first = int(self.offsets[:, 1].searchsorted(np.int32(start), "right"))
        last = int(self.offsets[:, 0].searchsorted(np.int32(end))) - 1
        return (first, last) if first <= last else None

    def find_range(self, start: int, end: int) -> tuple[int, int]:
        """Return the start and end index of the tokens that begin within a range of characters."""
        token_start, token_end = self.offsets[:, 0].searchsorted(np.array([start, end], np.int32)).tolist()
        return token_start, token_end

    def get_character_offsets(self, first: int, last: int) -> tuple[int, int]:
        return self.offsets.item(first, 0), self.offsets.item(last, 1)


class Tokenizer:
    """Both offset columns of a text's tokens are sorted. A token is never empty and never covers whitespace."""

    def __init__(self, source: Vocabulary) -> None:
        self._source = source
        self._word_cache = WordCache(source.pipeline, source.isolates_chinese_characters)
        self.cls, self.sep, self.unknown, self.pair_separator = source.special_ids
        self.vocabulary_size = source.size
        self.is_wordpiece = source.is_wordpiece  # PaddleNLP's Taskflow reads no other kind
        self.is_lowercasing: bool = source.pipeline.normalizer.normalize_str("A") == "a"

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(load_vocabulary(directory))

    def save(self, directory: Path) -> None:
        self._source.save(directory)

    @cached_property
    def vocabulary(self) -> Sequence[str]:
        """The token of each ID."""
        return self._source.list_tokens()

    def encode(self, texts: Iterable[str]) -> Iterator[Tokens]:
        for text in texts:
            yield Tokens(*self._word_cache.encode_text(text))
