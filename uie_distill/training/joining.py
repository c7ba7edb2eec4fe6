"""Joining training samples, so that a student learns not to link unrelated sentences that share a window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uie_distill.tokenization.samples import Sample

DEFAULT_JOIN_RATIO = 0.5
_GROUP_SIZES = (2, 3)


def concatenate_samples(first: Sample, second: Sample) -> Sample:
    """Return one sample of both texts, without the [SEP] and [CLS] between them."""
    shift = len(first.ids) - 2
    spans = [span.shift(shift) for span in second.spans]
    relations = [relation.shift(shift) for relation in second.relations]
    boundaries = (*first.boundaries, shift + 1, *(position + shift for position in second.boundaries))
    ids = np.concatenate([first.ids[:-1], second.ids[1:]])
    return Sample(ids, first.spans + spans, first.relations + relations, first.source, boundaries)


def slice_sample(sample: Sample, start: int, end: int) -> Sample:
    """Return the tokens `start` to `end - 1` as a sample, with the labels that lie within them."""
    shift = 1 - start
    spans = [span.shift(shift) for span in sample.spans if start <= span.first and span.last < end]
    relations = [relation.shift(shift) for relation in sample.relations if start <= relation.first and relation.last < end]
    ids = np.concatenate([sample.ids[:1], sample.ids[start:end], sample.ids[-1:]])
    return Sample(ids, spans, relations, sample.source)


@dataclass(frozen=True)
class Joiner:
    ratio: float  # of a step's samples that are joined
    max_seq_len: int
    max_sentences: int
    can_join: Callable[[Sample], bool]

    def join_samples(self, samples: Sequence[Sample], rng: np.random.Generator) -> list[Sample]:
        """Join some of a step's samples in groups of two or three. The step keeps its tokens, and so its cost."""
        singles: list[Sample] = []
        groups: list[Sample] = []
        free_slot_count = 0
        for sample in samples:
            if not self.can_join(sample) or rng.random() >= self.ratio:
                singles.append(sample)
            elif free_slot_count and len(groups[-1].ids) + len(sample.ids) - 2 <= self.max_seq_len:
                groups[-1] = concatenate_samples(groups[-1], sample)
                free_slot_count -= 1
            else:
                groups.append(sample)
                free_slot_count = int(rng.choice(_GROUP_SIZES)) - 1
        return singles + [segment for group in groups for segment in self._cut_group(group, rng)]

    def _cut_group(self, group: Sample, rng: np.random.Generator) -> list[Sample]:
        """A segment of several sentences can start at any sentence of a document, so training cuts at a random one too."""
        if self.max_sentences <= 1 or len(group.boundaries) < self.max_sentences:
            return [group]
        cuts = group.boundaries[rng.integers(self.max_sentences) :: self.max_sentences]
        return [slice_sample(group, start, end) for start, end in pairwise([1, *cuts, len(group.ids) - 1])]
