"""Label Studio's exports."""

import pytest
from gold_samples import ENTITIES, TEXT, TRIPLE

from uie_distill import UserError


def build_region(key, start, end, label):
    return {"id": key, "type": "labels", "value": {"start": start, "end": end, "text": TEXT[start:end], "labels": [label]}}


def build_annotation(*labels, **relation):
    relation = {"type": "relation", "from_id": "a", "to_id": "b", "labels": labels, **relation}
    return {"result": [build_region("a", 0, 2, "人"), build_region("b", 3, 5, "城"), relation]}


@pytest.mark.parametrize(
    ("task", "triples"),
    [
        ({"annotations": [build_annotation("在", direction="right")]}, {TRIPLE}),
        ({"annotations": [build_annotation("在", direction="left")]}, {TRIPLE[::-1]}),
        ({"annotations": [build_annotation("在", direction="bi")]}, {TRIPLE, TRIPLE[::-1]}),
        ({"completions": [build_annotation("在", "爱")]}, {TRIPLE, ("张三", "爱", "北京")}),
        ({"annotations": [build_annotation("在"), build_annotation("爱") | {"was_cancelled": True}]}, {TRIPLE}),
        ({"annotations": [build_annotation("在")], "predictions": [build_annotation("恨")]}, {TRIPLE}),
        ({"annotations": [build_annotation("爱"), build_annotation("在")]}, {TRIPLE}),
        ({"annotations": [build_annotation("在") | {"ground_truth": True}, build_annotation("爱")]}, {TRIPLE}),
        ({"annotations": [build_annotation("在")], "data": {"text": "a longer title", "body": TEXT}}, {TRIPLE}),
    ],
)
def test_relations_are_read_as_drawn(read_rows, task, triples):
    assert read_rows({"id": 7, "data": {"text": TEXT}} | task) == [(ENTITIES, triples)]


def test_what_is_left_out_is_reported(read_rows, caplog):
    labelled = {"id": 7, "data": {"text": TEXT}, "annotations": [build_annotation()]}
    drafted = {"id": 8, "data": {"text": TEXT}, "annotations": [], "drafts": [build_annotation("在")]}
    assert read_rows(labelled, drafted) == [(ENTITIES, set())]
    for part in ("1 relations have no label", "task 7", "no submitted annotation", "task 8"):
        assert part in caplog.text


@pytest.mark.parametrize("address", ["/data/upload/1/3f2a-news.txt", "s3://bucket/news.txt"])
def test_a_text_that_is_an_address_is_named_as_the_cause(read_rows, address):
    region = {"type": "labels", "value": {"start": 0, "end": 4, "labels": ["company"]}}
    with pytest.raises(UserError, match="text is the address"):
        read_rows({"data": {"text": address}, "annotations": [{"result": [region]}]})


def test_json_min_has_entities_alone(read_rows):
    row = {"text": TEXT, "annotation_id": 1, "label": [build_region("a", 0, 2, "人")["value"]]}
    assert read_rows(row, needs_relations=False) == [({("张三", "人")}, set())]
    with pytest.raises(UserError, match="JSON-MIN.*as JSON"):
        read_rows(row)
