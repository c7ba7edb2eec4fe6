"""Files of one token and its tag on each line."""

import pytest
from gold_samples import list_entities, read_examples

from uie_distill import UserError

TOKENS = ["#Nokia", "left", "New", "York", "Oslo", "😀"]


@pytest.fixture
def read_content(tmp_path):
    def read(content):
        (tmp_path / "train").write_bytes(content.encode())
        return [(example.text, list_entities(example)) for example in read_examples(tmp_path / "train")]

    return read


@pytest.mark.parametrize(
    "line", ["{token}\t{tag}\n", "{token} NNP B-NP {tag} \r\n", "{tag}\t{token}\n", "{index}\t{token}\t{tag}\t_\n"]
)
@pytest.mark.parametrize(
    "tags",
    [
        "B-big-firm O B-place I-place B-place O",
        "I-big-firm O I-place I-place B-place O",
        "S-big-firm O B-place E-place S-place O",
        "U_big-firm O B_place L_place U_place O",
        "big-firm-B O place-B place-I place-B O",
    ],
)
def test_tagging_schemes_and_column_layouts_give_the_same_entities(read_content, line, tags):
    pairs = enumerate(zip(TOKENS, tags.split(), strict=True), 1)
    sentence = "".join(line.format(index=index, token=token, tag=tag) for index, (token, tag) in pairs)
    expected = (" ".join(TOKENS), {("#Nokia", "big-firm"), ("New York", "place"), ("Oslo", "place")})
    assert read_content(f"-DOCSTART- -X- -X- O\n\n# id = 1\n{sentence}\t\n\n{sentence}") == [expected] * 2


def test_chinese_characters_are_joined_without_spaces(read_content):
    content = "2 B_Time\n0 M_Time\n年 E_Time\n  O\n北 B_地\n京 E_地\n\nC B_Test\nT E_Test\n"
    assert read_content(content) == [("20年 北京", {("20年", "Time"), ("北京", "地")}), ("CT", {("CT", "Test")})]


def test_chinese_words_keep_a_space_only_between_latin_words(read_content):
    content = "我们 O\n在 O\nNew B-LOC\nYork I-LOC\n工作 O\n"
    assert read_content(content) == [("我们在New York工作", {("New York", "LOC")})]


def test_a_header_is_skipped(read_content):
    assert read_content("Token\tLabel\nOslo\tB-place\n") == [("Oslo", {("Oslo", "place")})]


def test_tags_without_a_position_join_adjacent_tokens(read_content):
    assert read_content("[ O\nNew place\nYork place\n] O\n") == [("[ New York ]", {("New York", "place")})]


@pytest.mark.parametrize("line", ["York", "York place"])
def test_a_line_without_a_valid_tag_is_named(read_content, line):
    with pytest.raises(UserError, match="line 3: expected a token and a tag"):
        read_content(f"in O\nNew B-place\n{line}\n")


def test_prose_is_not_taken_for_columns(read_content):
    with pytest.raises(UserError, match="expected annotations in one of these formats"):
        read_content("I like plan B\nNokia is in Espoo.\nI agree\nThat is all.\nFiat is in Turin.\n")
