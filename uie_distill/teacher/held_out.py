"""Dev and test splits without the texts that the teacher was trained on."""

from collections.abc import Callable, Sequence
from itertools import islice

from uie_distill.common.errors import UserError, log
from uie_distill.common.hashes import hash_text
from uie_distill.core.records import Example
from uie_distill.data.splits import HELD_OUT_FRACTION
from uie_distill.teacher.selection import TextSelection

_MAX_HELD_OUT_COUNT = 1000  # in a split of the teacher's answers
_MAX_SEEN_FRACTION = 0.5  # beyond it, too little of a split is left


def remove_seen_texts(splits: dict[str, list[Example]], trained_hashes: frozenset[int]) -> dict[str, list[Example]]:
    """Move the dev and test texts that the teacher was trained on to the training split.

    A text that the user put in the training split as well stays where it is: its scores are marked anyway.
    """
    leaked_hashes = trained_hashes - {hash_text(example.text) for example in splits["train"]}
    result = {"train": list(splits["train"])}
    for name, examples in splits.items():
        if name == "train":
            continue
        seen = [example for example in examples if hash_text(example.text) in leaked_hashes]
        if len(seen) > _MAX_SEEN_FRACTION * len(examples):
            raise UserError(
                f"The teacher was trained on {len(seen):,} of the {len(examples):,} {name} texts, so scores on them would "
                f"be too high. Give other texts as --{name}_path, or fine-tune the teacher with this command's gold options."
            )
        if seen:
            log.info("The teacher was trained on %d %s texts; they are moved to the training split.", len(seen), name)
        result["train"] += seen
        result[name] = [example for example in examples if hash_text(example.text) not in leaked_hashes]
    return result


def list_teacher_splits(gold_splits: dict[str, list[Example]]) -> list[str]:
    """Return the splits that the teacher's answers must form. As with gold data, --dev_path holds nothing more out."""
    if gold_splits["train"] or "dev" in gold_splits:
        return []
    return [name for name in ("dev", "test") if name not in gold_splits]


def list_split_names(gold_splits: dict[str, list[Example]]) -> set[str]:
    """Return the held-out splits that the student data will have."""
    return {name for name in ("dev", "test") if gold_splits.get(name)}.union(list_teacher_splits(gold_splits))


def hold_out_answers(
    selection: TextSelection, split_names: Sequence[str], is_answered: Callable[[int], bool], trained_hashes: frozenset[int]
) -> dict[str, list[int]]:
    """Return the indices of the teacher's texts that form each split. Dev has the lowest hashes, and test the highest."""
    if not split_names:
        return {}
    text_count = sum(
        is_answered(index) and text_hash not in trained_hashes for text_hash, index in selection.iterate_by_hash()
    )
    split_size = min(max(round(text_count * HELD_OUT_FRACTION), 1), _MAX_HELD_OUT_COUNT)
    if split_size * len(split_names) >= text_count:
        raise UserError(f"{text_count} labelled texts are too few to split. Add raw texts that the teacher has not seen.")
    splits = {}
    for name in split_names:
        candidates = selection.iterate_by_hash(reverse=name == "test")
        indices = (index for text_hash, index in candidates if is_answered(index) and text_hash not in trained_hashes)
        splits[name] = sorted(islice(indices, split_size))
    return splits
