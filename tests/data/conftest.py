import pytest
from gold_samples import read_labels
from helpers import write_jsonl


@pytest.fixture
def read_rows(tmp_path):
    """read_rows(*rows, **settings) writes a gold file, and returns each text's entities and triples."""
    return lambda *rows, **settings: read_labels(write_jsonl(tmp_path / "gold.json", rows), **settings)
