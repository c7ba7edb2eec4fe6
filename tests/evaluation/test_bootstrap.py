import numpy as np
import pytest

from uie_distill.evaluation import bootstrap
from uie_distill.evaluation.bootstrap import estimate_difference_interval, estimate_intervals
from uie_distill.evaluation.metrics import Counts

TEXT_COUNT = 150


def draw_counts(generator, gold, recall):
    """Return [texts, 3]: correct, predicted and gold counts."""
    correct = generator.binomial(gold, recall)
    return np.stack([correct, correct + generator.poisson(0.3, len(gold)), gold], axis=1)


def convert_to_counts(array):
    return [Counts(*row) for row in array.tolist()]


def resample_f1(counts, indices):
    correct, predicted, gold = counts[indices].sum(axis=1).T
    return 2 * correct / (predicted + gold)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_equal_those_of_resampling_texts_one_by_one(seed):
    generator = np.random.default_rng(seed)
    gold = generator.poisson(1.5, TEXT_COUNT)
    first, second = draw_counts(generator, gold, 0.7), draw_counts(generator, gold, 0.5)
    indices = generator.integers(TEXT_COUNT, size=(4000, TEXT_COUNT))
    first_f1, second_f1 = resample_f1(first, indices), resample_f1(second, indices)
    interval = estimate_intervals(convert_to_counts(first), TEXT_COUNT)["f1"]
    assert interval == pytest.approx(np.quantile(first_f1, [0.025, 0.975]), abs=0.006)
    pairs = zip(convert_to_counts(first), convert_to_counts(second), strict=True)
    expected = np.quantile(first_f1 - second_f1, [0.025, 0.975])
    assert estimate_difference_interval(pairs, TEXT_COUNT) == pytest.approx(expected, abs=0.008)


def test_precision_and_recall_have_their_own_intervals():
    intervals = estimate_intervals([Counts(1, 1, 1), Counts(0, 0, 1)] * 50, 100)
    assert intervals["precision"] == [1, 1]
    assert intervals["recall"] == pytest.approx([0.4, 0.6], abs=0.011)


def test_a_model_does_not_differ_from_itself_however_noisy():
    counts = [Counts(1, 1, 1), Counts(0, 2, 1)] * 5
    assert estimate_difference_interval(zip(counts, counts, strict=True), 10) == [0, 0]


def test_omitted_texts_count_as_texts_without_labels():
    counts = [Counts(1, 1, 1), Counts(0, 1, 1), Counts(1, 2, 1)]
    assert estimate_intervals(counts, 40) == estimate_intervals([Counts()] * 37 + counts[::-1], 40)


def test_the_block_size_does_not_change_an_interval(monkeypatch):
    counts = [Counts(index % 3, 3, index % 5 + 2) for index in range(40)]
    expected = estimate_intervals(counts, 40)
    monkeypatch.setattr(bootstrap, "_MAX_BLOCK_SIZE", 100)
    assert estimate_intervals(counts, 40) == expected
