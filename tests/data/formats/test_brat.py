"""brat's standoff files."""

import shutil

import pytest
from gold_samples import read_labels

from uie_distill import UserError

TEXT = "News\nNokia bought New\nYork Steel and Fiat.\n"
NOKIA = "T1\tcompany 5 10\tNokia"
FIAT = "T2\tcompany 37 41\tFiat"


@pytest.fixture
def write_document(tmp_path):
    def write(*lines, text=TEXT):
        (tmp_path / "corpus" / "part").mkdir(parents=True)
        (tmp_path / "corpus" / "annotation.conf").write_text("[entities]")
        (tmp_path / "corpus" / "part" / "a.txt").write_bytes(text.encode())
        (tmp_path / "corpus" / "part" / "a.ann").write_text("\n".join(lines), "utf-8")
        return tmp_path / "corpus"

    return write


def test_a_directory_its_zip_and_one_file_give_the_same_labels(write_document, tmp_path):
    directory = write_document(
        NOKIA, "R1\towner Arg2:T1 Arg1:T2\t", FIAT, "A1\tNegation T1", "#1\tAnnotatorNotes T1\tok", ""
    )
    expected = [({("Nokia", "company"), ("Fiat", "company")}, {("Fiat", "owner", "Nokia")})]
    for path in (directory, shutil.make_archive(tmp_path / "download", "zip", directory), directory / "part" / "a.ann"):
        assert read_labels(path) == expected


def test_events_and_symmetric_sets_become_relations(write_document):
    lines = ["E1\tdeal:T3 buyer:T1 target2:T2", "T3\tdeal 11 17\tbought", "E2\treport:T4 topic:E1", "T4\treport 0 4\tNews"]
    ((_, triples),) = read_labels(write_document(NOKIA, FIAT, *lines, "*\tpartner T1 T2"))
    events = {("bought", "buyer", "Nokia"), ("bought", "target", "Fiat"), ("News", "topic", "bought")}
    assert triples == events | {("Nokia", "partner", "Fiat"), ("Fiat", "partner", "Nokia")}


def test_a_wrapped_span_is_joined_and_a_discontinuous_one_is_left_out(write_document, caplog):
    lines = ["T2\tcompany 18 21;22 32\tNew York Steel", "T3\tcompany 18 21;37 41\tNew Fiat", "R1\towner Arg1:T2 Arg2:T3"]
    assert read_labels(write_document(*lines)) == [({("New\nYork Steel", "company")}, set())]
    assert "1 spans have words between their fragments" in caplog.text


@pytest.mark.parametrize(("prefix", "start"), [("", 5), ("", 6), ("\ufeff", 5), ("\ufeff", 6), ("\ufeff", 7)])
def test_offsets_may_or_may_not_count_carriage_returns(write_document, prefix, start):
    directory = write_document(f"T1\tcompany {start} {start + 5}\tNokia", text=prefix + TEXT.replace("\n", "\r\n"))
    assert read_labels(directory)[0][0] == {("Nokia", "company")}


def test_a_text_without_an_annotation_file_is_not_a_negative(write_document):
    directory = write_document(NOKIA)
    (directory / "b.txt").write_text("Fiat")
    assert len(read_labels(directory)) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [("T2\tcompany 5\tNokia", "a.ann, line 2: expected a brat"), ("R1\towner Arg1:T1 Arg2:T9", "point to an entity")],
)
def test_a_wrong_line_stops(write_document, line, message):
    with pytest.raises(UserError, match=message):
        read_labels(write_document(NOKIA, line))
