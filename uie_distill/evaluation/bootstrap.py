"""Percentile bootstrap intervals. The unit of resampling is the text, since the labels of one text are correlated.

Texts with equal counts are interchangeable. So a resample draws a multinomial frequency for each distinct row of counts,
which has the distribution of drawing texts one by one, at a cost that does not grow with the number of texts.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from uie_distill.evaluation.metrics import Counts

type Interval = list[float]  # [lower, upper]; a list, so that it equals its JSON form
type Metric = Literal["precision", "recall", "f1"]

CONFIDENCE = 0.95
RESAMPLE_COUNT = 2000
_MAX_BLOCK_SIZE = 1_000_000  # frequencies in memory at a time
_SEED = 0


def _resample_totals(rows: Iterable[Sequence[int]], column_count: int, text_count: int) -> NDArray[np.float64]:
    """Return the column sums of each resample, [RESAMPLE_COUNT, column_count]. A text without a row is a row of zeros."""
    frequencies = Counter(map(tuple, rows))
    frequencies[(0,) * column_count] += text_count - frequencies.total()
    # Sorted, so that the order of the texts does not change an interval.
    distinct_rows = sorted(row for row, frequency in frequencies.items() if frequency > 0)
    probabilities = np.array([frequencies[row] for row in distinct_rows]) / text_count
    values = np.array(distinct_rows, np.float64)
    generator = np.random.default_rng(_SEED)
    block_length = max(_MAX_BLOCK_SIZE // len(distinct_rows), 1)
    totals = np.empty((RESAMPLE_COUNT, column_count))
    for start in range(0, RESAMPLE_COUNT, block_length):
        block = totals[start : start + block_length]
        block[:] = generator.multinomial(text_count, probabilities, size=len(block)) @ values
    return totals


def _compute_metrics(totals: NDArray[np.float64]) -> dict[Metric, NDArray[np.float64]]:
    """`Counts.compute_scores` for each row of `totals` [resamples, 3]."""
    correct, predicted, gold = totals.T
    return {
        "precision": correct / np.maximum(predicted, 1),
        "recall": correct / np.maximum(gold, 1),
        "f1": 2 * correct / np.maximum(predicted + gold, 1),
    }


def _compute_interval(samples: NDArray[np.float64]) -> Interval:
    tail = (1 - CONFIDENCE) / 2
    return [float(bound) for bound in np.quantile(samples, [tail, 1 - tail])]


def estimate_intervals(text_counts: Iterable[Counts], text_count: int) -> dict[Metric, Interval]:
    """`text_counts` has one item for each text; those of texts without labels may be omitted."""
    totals = _resample_totals(text_counts, len(Counts._fields), text_count)
    return {metric: _compute_interval(samples) for metric, samples in _compute_metrics(totals).items()}


def estimate_difference_interval(paired_counts: Iterable[tuple[Counts, Counts]], text_count: int) -> Interval:
    """Return the interval of the first model's F1 minus the second's. Each resample has the same texts for both."""
    rows = (first + second for first, second in paired_counts)
    first_totals, second_totals = np.hsplit(_resample_totals(rows, 2 * len(Counts._fields), text_count), 2)
    return _compute_interval(_compute_metrics(first_totals)["f1"] - _compute_metrics(second_totals)["f1"])
