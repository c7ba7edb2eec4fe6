"""Dividing gold data into train, dev and test."""

from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.common.errors import UserError
from uie_distill.common.hashes import hash_text
from uie_distill.common.reading import read_json
from uie_distill.core.records import Example

SPLITS = ("train", "dev", "test")
HELD_OUT_FRACTION = 0.1
# A teacher and its student must be held out from the same texts, so no option changes the order.
_SPLIT_SEED = 1000
_NOT_IN_INDEX = "{n} gold texts are in no split of sample_index.json; they are left out. Add their rows to its train_ids."

type Splits = dict[str, list[Example]]


def compute_sort_key(key: int, seed: int) -> bytes:
    """Return a text's rank in a random order. It does not depend on the other texts."""
    return blake2b(f"{seed} {key}".encode(), digest_size=8).digest()


def split_by_hash(examples: Sequence[Example], held_out_names: Sequence[str]) -> Splits:
    """Give a tenth of the distinct texts to each of `held_out_names` ("dev", "test"), and the rest to "train"."""
    keys = [hash_text(example.text) for example in examples]
    # NFC keeps full-width punctuation, as the order of existing splits requires.
    sort_keys = {
        key: compute_sort_key(hash_text(example.text, "NFC"), _SPLIT_SEED)
        for key, example in zip(keys, examples, strict=True)
    }
    ordered_keys = sorted(sort_keys, key=sort_keys.__getitem__)
    size = max(1, round(len(ordered_keys) * HELD_OUT_FRACTION))
    if size * len(held_out_names) >= len(ordered_keys):
        raise UserError(
            f"{len(ordered_keys)} gold texts are too few to split. Add texts, or give --dev_path and --test_path."
        )
    held_out_keys = {"dev": ordered_keys[:size], "test": ordered_keys[-size:]}
    split_names = {key: name for name in held_out_names for key in held_out_keys[name]}
    splits: Splits = {name: [] for name in ("train", *held_out_names)}
    for key, example in zip(keys, examples, strict=True):
        splits[split_names.get(key, "train")].append(example)
    return splits


def read_sample_index(path: Path) -> dict[str, list[int]]:
    """Return each split's row indices from the `sample_index.json` of UIE's conversion scripts."""
    stored = read_json(path)
    row_indices = {}
    for name in SPLITS:
        indices = stored.get(f"{name}_ids") if isinstance(stored, dict) else None
        if not isinstance(indices, list) or not all(type(index) is int and index >= 0 for index in indices):
            raise UserError(f'{path}: "{name}_ids" must list row indices from 0. Correct the file, or remove it.')
        row_indices[name] = indices
    return row_indices


def split_by_index(examples: Sequence[Example], row_indices: dict[str, list[int]], diagnostics: Diagnostics) -> Splits:
    examples_by_row = {example.row_index: example for example in examples}
    splits = {
        name: [examples_by_row[index] for index in indices if index in examples_by_row]
        for name, indices in row_indices.items()
    }
    for index in sorted(set(examples_by_row).difference(*row_indices.values())):
        diagnostics.add(_NOT_IN_INDEX, examples_by_row[index].location)
    return splits


def remove_overlap(splits: Splits, diagnostics: Diagnostics) -> Splits:
    """Leave the dev and test texts out of training. A split that holds every training text is meant to be learned."""
    keys = {name: [hash_text(example.text) for example in examples] for name, examples in splits.items()}
    training_keys = set(keys["train"])
    held_out_names: dict[int, str] = {}
    for name in (name for name in splits if name != "train"):
        if training_keys.issubset(keys[name]):
            message = f"All training texts are also {name} texts, so {name} scores do not show quality on new texts."
            diagnostics.add(message, splits["train"][0].location)
        else:
            held_out_names |= dict.fromkeys(keys[name], name)
    training_examples = []
    for key, example in zip(keys["train"], splits["train"], strict=True):
        if key in held_out_names:
            message = f"{{n}} training texts are also {held_out_names[key]} texts; they are left out of training."
            diagnostics.add(message, example.location)
        else:
            training_examples.append(example)
    return splits | {"train": training_examples}
