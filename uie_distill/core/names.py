"""Label names: when two spellings are one name, and the classes of a classification prompt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

_CHINESE_CHARACTER = re.compile("[\u3400-\u9fff]")
_SPACES_AND_INVISIBLES = re.compile("[\\s\u200b-\u200d\u2060\ufeff]+")
_COMMA = re.compile("[,，]")


def is_chinese(text: str) -> bool:
    return _CHINESE_CHARACTER.search(text) is not None


@lru_cache(maxsize=65_536)
def fold_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case, width, Unicode form or white space."""
    return _SPACES_AND_INVISIBLES.sub("", unicodedata.normalize("NFKC", name).casefold())


def index_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name's key to its first spelling."""
    return {fold_name(name): name for name in reversed(list(names))}


def choose_spellings(name_counts: Counter[str]) -> dict[str, str]:
    """Map each spelling to the most frequent spelling of its name."""
    spellings = index_names(name for name, _ in name_counts.most_common())
    return {name: spellings[fold_name(name)] for name in name_counts}


def split_at_commas(text: str) -> list[str]:
    return [part.strip() for part in _COMMA.split(text) if part.strip()]


def parse_classes(prompt: str) -> list[str]:
    """Return the classes of a prompt such as 情感倾向[正向，负向], or an empty list for another name."""
    title, _, class_list = prompt.partition("[")
    classes = split_at_commas(class_list[:-1]) if title and class_list.endswith("]") else []
    return classes if len(classes) > 1 else []
