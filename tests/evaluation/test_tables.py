from uie_distill.evaluation.tables import format_table


def test_columns_align_when_a_cell_has_chinese_characters():
    assert format_table([["label", "F1"], ["人物", "100.0"]]).splitlines() == ["label     F1", "人物   100.0"]
