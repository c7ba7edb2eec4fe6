"""A directory of text files as raw texts: one text for each file, whose id is its relative path."""

import os
from collections.abc import Iterator
from pathlib import Path

from uie_distill.common.errors import UserError
from uie_distill.common.reading import read_text
from uie_distill.common.text_files import TEXT_FILE_SUFFIXES, list_text_files
from uie_distill.data.text_rows import MAX_TEXT_CHARS, TextRow


def read_directory_rows(directory: str | Path, encoding: str) -> Iterator[TextRow]:
    prefix = os.path.join(directory, "")
    has_files = False
    for path in list_text_files(prefix):
        has_files = True
        row_id = path.removeprefix(prefix).replace(os.sep, "/")
        yield TextRow(read_text(path, encoding, MAX_TEXT_CHARS), row_id, path)
    if not has_files:
        raise UserError(f"{directory} has no {' or '.join(TEXT_FILE_SUFFIXES)} files. Give the path of a file of texts.")
