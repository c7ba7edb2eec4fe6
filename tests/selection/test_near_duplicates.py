import random

import pytest

from uie_distill.selection.near_duplicates import NearDuplicateIndex, compute_signature

SENTENCE = "Nokia opened a research centre in Tampere in 1998 and hired 300 engineers from the local university."


def build_index(*texts):
    index = NearDuplicateIndex()
    for text_id, text in enumerate(texts):
        index.add(text_id, compute_signature(text))
    return index


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (SENTENCE, SENTENCE.upper().replace(".", " !"), True),
        (SENTENCE, SENTENCE.replace("1998", "2004").replace("300", "45"), True),
        (SENTENCE, SENTENCE.replace("Tampere", "Oulu"), True),
        (SENTENCE, "Reuters: " + SENTENCE, True),
        ("Ｎｏｋｉａ opened a shop", "Nokia opened a shop", True),
        ("华为公司今天在深圳发布了新一代手机，售价尚未公布。", "华为公司今天在上海发布了新一代手机，售价尚未公布", True),
        ("华为公司今天在深圳发布了新一代手机。", "老舍生于北京，后来在济南写了几部小说。", False),
        (SENTENCE, "Fiat closed a plant in Turin in 1998 and moved 300 engineers to the office in Milan.", False),
        ("Kafka was born in Prague.", "Chopin was born in Poland.", False),
        ("", SENTENCE, False),
    ],
)
def test_only_small_edits_are_near_duplicates(first, second, expected):
    assert build_index(first).has_near_duplicate(compute_signature(second)) is expected


def test_a_removed_text_has_no_near_duplicates():
    index = build_index(SENTENCE, "Kafka was born in Prague.")
    index.remove(0)
    assert not index.has_near_duplicate(compute_signature(SENTENCE))
    assert index.has_near_duplicate(compute_signature("Kafka was born in Prague."))


def test_the_signature_of_a_long_text_covers_all_of_it():
    generator = random.Random(0)
    halves = [" ".join("".join(generator.choices("abcdefgh", k=6)) for _ in range(6000)) for _ in range(3)]
    similarity = (compute_signature(halves[0] + " " + halves[1]) == compute_signature(halves[0] + " " + halves[2])).mean()
    assert similarity == pytest.approx(1 / 3, abs=0.15)
