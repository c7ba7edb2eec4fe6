"""Which files of a directory are raw texts."""

import os
from collections.abc import Iterator

from uie_distill.common.errors import UserError

TEXT_FILE_SUFFIXES = (".txt", ".md")


def list_text_files(directory: str) -> Iterator[str]:
    """Yield paths in the order of their names, depth first, without hidden files and linked directories."""
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{directory}: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from list_text_files(entry.path)
        elif entry.name.lower().endswith(TEXT_FILE_SUFFIXES):
            yield entry.path
