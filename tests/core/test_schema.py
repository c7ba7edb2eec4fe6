"""UIE's schema syntax."""

import json

import pytest

from uie_distill import UserError
from uie_distill.core.schema import Schema


@pytest.mark.parametrize(
    "value", [[], {}, [""], [1], [["a"]], json.loads('{"a":' * 17 + '"b"' + "}" * 17), ["x" + "[a," * 3000]]
)
def test_meaningless_and_oversized_schemas_are_refused(value):
    with pytest.raises(UserError, match="^schema: "):
        Schema(value)


def test_syntaxes_agree():
    assert Schema({"患者": {"指标": "数值"}}).is_equivalent(Schema([{"患者": [{"指标": ["数值"]}]}]))
    assert not Schema({"患者": {"指标": "数值"}}).is_equivalent(Schema({"患者": ["指标", "数值"]}))
    assert Schema(["年龄", {"人物": ["学校"]}]).types == ["年龄", "人物", "object"]


def test_spellings_of_one_name_become_one_node():
    schema = Schema([{"Person": ["Home"]}, {"person": ["school"]}, {"place ": ["home"]}])
    assert schema.to_json() == [{"Person": ["Home", "school"]}, {"place": ["Home"]}]


@pytest.mark.parametrize("content", ["person\r\nplace name\r\n\r\n# note\r\ncompany\r\n", "person, place name, company\n"])
def test_a_file_may_list_plain_names(tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content.encode())
    assert Schema.load(tmp_path / "labels.txt").types == ["person", "place name", "company"]


@pytest.mark.parametrize(
    "children", [["brand", "view", "mood[a,b]"], ["mood[a,b]", "view"], ["opinion", "brand", "mood[a,b]"]]
)
def test_the_opinion_is_found_among_an_aspects_children(children):
    assert Schema({"aspect": children}).top_level["aspect"].edges["a"].name in ("view", "opinion")


@pytest.mark.parametrize("value", [["mood[a,b]", "place"], {"aspect": ["opinion", "mood[a,b]", "tone[c,d]"]}])
def test_a_student_refuses_a_classification_that_is_no_sentiment(value):
    with pytest.raises(UserError, match="classification prompt"):
        Schema(value).check_for_student(None)
