import pytest
from evaluation_helpers import BASED_IN, CITY, COMPANY, SCHEMA, create_gold

from uie_distill.core.records import Example
from uie_distill.core.span_rules import SpanRules
from uie_distill.evaluation.curves import Candidates, compute_curves, find_lowest_probability

GOLD = create_gold(10)


def predict_relations(probabilities, correct_count):
    """Return one relation for each text, of which the first `correct_count` are correct."""
    predictions = []
    for index, (example, probability) in enumerate(zip(GOLD, probabilities, strict=True)):
        predicate = "based in" if index < correct_count else "founded in"
        predictions.append(example._replace(relations=(BASED_IN._replace(predicate=predicate, probability=probability),)))
    return predictions


def compute_relation_curves(predictions, min_threshold=0.05, span_rules=None):
    return compute_curves(predictions, Candidates(predictions, min_threshold, span_rules), GOLD, SCHEMA, "span")["relation"]


def test_a_higher_threshold_trades_recall_for_precision():
    scores = compute_relation_curves(predict_relations([0.9] * 4 + [0.3] * 6, correct_count=6)).by_threshold
    assert (scores[0.05]["precision"], scores[0.05]["recall"]) == (0.6, 0.6)
    assert scores[0.3] == scores[0.05]
    assert (scores[0.35]["precision"], scores[0.35]["recall"]) == (1, 0.4)
    assert max(scores) == 0.9


def test_a_relation_disappears_with_its_less_probable_end():
    city = CITY._replace(probability=0.4)
    relation = BASED_IN._replace(object=city, probability=0.9)
    predictions = [example._replace(spans=(COMPANY, city), relations=(relation,)) for example in GOLD]
    assert max(compute_relation_curves(predictions).by_threshold) == 0.4


def test_an_improbable_overlapping_span_does_not_hide_a_relation_at_higher_thresholds():
    longer_city = CITY._replace(start=6, probability=0.1)
    relations = (BASED_IN._replace(probability=0.7), BASED_IN._replace(object=longer_city, probability=0.8))
    predictions = [example._replace(spans=(COMPANY, longer_city, CITY), relations=relations) for example in GOLD]
    scores = compute_relation_curves(predictions, span_rules=SpanRules(overlaps=frozenset())).by_threshold
    assert {item["f1"] for item in scores.values()} == {1}
    assert max(scores) == 0.7


def test_a_curve_does_not_extend_below_the_threshold_of_the_predictions():
    predictions = predict_relations([0.9] * 4 + [0.6] * 6, correct_count=6)
    assert min(compute_relation_curves(predictions, find_lowest_probability(predictions)).by_threshold) == 0.6


def test_calibration_compares_probability_with_precision():
    curves = compute_relation_curves(predict_relations([1.0] * 5 + [0.25] * 5, correct_count=3))
    assert curves.calibration == [(0.25, 0, 5), (1, 0.6, 5)]
    assert curves.compute_calibration_error() == pytest.approx((0.25 + 0.4) / 2)


def test_a_repeated_string_has_the_probability_of_its_best_mention():
    spans = tuple(COMPANY._replace(probability=value).shift(6 * index) for index, value in enumerate([0.2, 0.8, 0.4]))
    examples = [Example("Nokia Nokia Nokia", spans)]
    curves = compute_curves(examples, Candidates(examples, 0.05), examples, SCHEMA, "string")["entity"]
    assert max(curves.by_threshold) == 0.8
    assert curves.calibration == [(0.8, 1, 1)]


def test_a_model_without_probabilities_has_no_curves():
    assert compute_curves(GOLD, Candidates(GOLD, find_lowest_probability(GOLD)), GOLD, SCHEMA, "span") == {}
