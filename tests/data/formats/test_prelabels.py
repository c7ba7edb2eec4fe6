"""Import files with pre-labels, and their way back as gold."""

from xml.etree import ElementTree

import pytest
from helpers import TASKS, get_sample_path, read_schema, write_jsonl

from uie_distill import UserError
from uie_distill.common.diagnostics import Diagnostics
from uie_distill.core.records import OBJECT, Example, Relation, Span
from uie_distill.core.schema import Schema
from uie_distill.data.datasets import load_files, load_test
from uie_distill.data.formats import doccano, label_studio
from uie_distill.options import LabelOptions

SCHEMA = Schema({"company": ["home"]})
FIAT = Span(2, 6, "company", 0.9)
TURIN = Span(10, 15, OBJECT)
PREDICTION = Example("😀 Fiat of Turin", (FIAT, TURIN), (Relation(FIAT, "home", TURIN),))


def export_from_doccano(row):
    """Return an imported row as doccano exports it: with new ids, the metadata first, and spans in another order."""
    exported = {"id": 1, "text": row["text"], doccano.PRELABELS_KEY: row[doccano.PRELABELS_KEY]}
    if "label" in row:
        return exported | {"label": row["label"][::-1], "Comments": []}
    entities = [entity | {"id": entity["id"] + 50} for entity in reversed(row["entities"])]
    relations = [item | {"from_id": item["from_id"] + 50, "to_id": item["to_id"] + 50} for item in row["relations"]]
    return exported | {"entities": entities, "relations": relations, "Comments": []}


def submit_in_label_studio(task):
    return task | {"annotations": [{"result": task["predictions"][0]["result"]}]}


@pytest.fixture
def load_rows(tmp_path):
    def load(rows, schema=SCHEMA, **options):
        examples = load_test(write_jsonl(tmp_path / "export.json", rows), LabelOptions(**options), schema)
        return [(example.text, [span[:3] for span in example.spans], len(example.relations)) for example in examples]

    return load


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("tool", "confirm"), [(doccano, export_from_doccano), (label_studio, submit_in_label_studio)])
def test_confirmed_prelabels_come_back_unchanged(tmp_path, task, tool, confirm):
    schema = Schema(read_schema(task))
    examples = load_test(get_sample_path(task), LabelOptions(), schema)
    path = write_jsonl(tmp_path / "export.json", [confirm(tool.build_import_row(example, schema)) for example in examples])
    actual = load_test(path, LabelOptions(accept_prelabels=True), schema)
    assert [example[:3] for example in actual] == [example[:3] for example in examples]


def test_unchanged_doccano_prelabels_are_gold_only_if_the_user_says_so(load_rows):
    unchanged = export_from_doccano(doccano.build_import_row(PREDICTION, SCHEMA))
    assert [(entity["start_offset"], entity["end_offset"]) for entity in unchanged["entities"]] == [(11, 16), (3, 7)]
    with pytest.raises(UserError, match="no labelled text(?s:.*)--accept_prelabels"):
        load_rows([unchanged])
    assert load_rows([unchanged], accept_prelabels=True) == [(PREDICTION.text, [FIAT[:3], TURIN[:3]], 1)]


def test_a_changed_row_is_gold_and_wins_over_its_unchanged_copy(load_rows):
    unchanged = export_from_doccano(doccano.build_import_row(PREDICTION, SCHEMA))
    empty_prediction = export_from_doccano(doccano.build_import_row(Example("Nokia"), SCHEMA))
    rows = [unchanged | {"relations": []}, unchanged, empty_prediction]
    assert load_rows(rows) == [(PREDICTION.text, [FIAT[:3], TURIN[:3]], 0)]


def test_doccano_gets_no_overlapping_spans_and_no_relation_to_a_dropped_one():
    better = Span(2, 9, "company", 0.95)
    row = doccano.build_import_row(PREDICTION._replace(spans=(FIAT, better, TURIN)), SCHEMA)
    assert [entity["end_offset"] for entity in row["entities"]] == [10, 16]
    assert row["relations"] == []


def test_a_label_studio_prediction_is_not_gold(load_rows):
    with pytest.raises(UserError, match="predictions and drafts are not gold"):
        load_rows([label_studio.build_import_row(PREDICTION, SCHEMA)])


def test_an_untyped_object_does_not_come_back_as_a_type(tmp_path):
    path = write_jsonl(tmp_path / "export.json", [submit_in_label_studio(label_studio.build_import_row(PREDICTION, SCHEMA))])
    assert load_files({"train": path}, LabelOptions(), None, Diagnostics()).schema.is_equivalent(SCHEMA)


@pytest.mark.parametrize("task", TASKS)
def test_the_labeling_config_lists_every_label_of_the_tasks(task):
    schema = Schema(read_schema(task))
    view = ElementTree.fromstring(label_studio.build_labeling_config(schema))
    for example in load_test(get_sample_path(task), LabelOptions(), schema):
        for result in label_studio.build_import_row(example, schema)["predictions"][0]["result"]:
            tag, labels = ("Label", result["value"]["labels"]) if "value" in result else ("Relation", result["labels"])
            assert labels[0] in [element.get("value") for element in view.iter(tag)]


def test_the_labeling_config_escapes_names():
    name = 'R&D "/><Text name="x'
    view = ElementTree.fromstring(label_studio.build_labeling_config(Schema([name])))
    assert [element.get("value") for element in view.iter("Label")] == [name]
