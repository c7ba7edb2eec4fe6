import pytest
from evaluation_helpers import BASED_IN, CITY, COMPANY, SCHEMA, create_gold

from uie_distill.core.records import Example, Relation, Span
from uie_distill.evaluation.metrics import compute_scores, get_main_score


def test_scores_are_micro_averages_over_texts_and_labels():
    gold = create_gold(3)
    wrong_predicate = BASED_IN._replace(predicate="founded in")
    predictions = [gold[0], gold[1]._replace(spans=(COMPANY,), relations=(wrong_predicate,)), Example(gold[2].text)]
    scores = compute_scores(predictions, gold, SCHEMA)
    assert (scores["entity_precision"], scores["entity_recall"], scores["entity_f1"]) == pytest.approx((1, 0.5, 2 / 3))
    assert (scores["relation_precision"], scores["relation_recall"]) == pytest.approx((1 / 2, 1 / 3))
    assert scores["per_label"]["relation"] == {
        "based in": {"precision": 1, "recall": 1 / 3, "f1": 0.5, "predicted": 1, "gold": 3},
        "founded in": {"precision": 0, "recall": 0, "f1": 0, "predicted": 1, "gold": 0},
    }
    assert get_main_score(scores) == pytest.approx(0.4)


def test_the_main_score_is_entity_f1_without_gold_relations():
    gold = Example("Nokia of Espoo", (COMPANY, CITY))
    assert get_main_score(compute_scores([gold._replace(relations=(BASED_IN,))], [gold], SCHEMA)) == 1


@pytest.mark.parametrize(("match", "expected_f1", "expected_gold_count"), [("span", 0, 2), ("string", 1, 1)])
def test_only_string_matching_accepts_another_mention(match, expected_f1, expected_gold_count):
    text = "Nokia Nokia Nokia"
    gold = Example(text, (COMPANY, COMPANY.shift(6)))
    scores = compute_scores([Example(text, (COMPANY.shift(12),))], [gold], SCHEMA, match)
    assert (scores["entity_f1"], scores["entity_gold"]) == (expected_f1, expected_gold_count)


def test_a_reversed_relation_is_wrong():
    gold = create_gold(1)
    prediction = gold[0]._replace(relations=(Relation(CITY, "based in", COMPANY),))
    assert compute_scores([prediction], gold, SCHEMA)["relation_f1"] == 0


def test_untyped_relation_ends_are_not_entities_and_unaligned_triples_are_misses():
    gold = Example("Nokia of Espoo", (COMPANY, Span(9, 14, "object")), unaligned_triples=(("Nokia", "based in", "Oulu"),))
    scores = compute_scores([Example(gold.text, (COMPANY,))], [gold], SCHEMA)
    assert (scores["entity_f1"], scores["relation_gold"], scores["relation_recall"]) == (1, 1, 0)
