"""The `check` command: statistics and validation of annotations, without training."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from uie_distill.common.diagnostics import Diagnostics
from uie_distill.core.records import OBJECT, Example
from uie_distill.core.schema import Schema
from uie_distill.data.datasets import Dataset, load_files, load_given_schema, load_gold
from uie_distill.evaluation.tables import format_table
from uie_distill.model.pretrained import locate_model
from uie_distill.options import CheckOptions
from uie_distill.tokenization.samples import make_samples
from uie_distill.tokenization.tokens import Tokenizer

type _Column = dict[str, str]  # a split's cells, by row title


def _load_dataset(options: CheckOptions, diagnostics: Diagnostics) -> Dataset:
    if not options.train_path:
        return load_gold(options, diagnostics)
    paths = {"train": options.train_path, "dev": options.dev_path, "test": options.test_path}
    return load_files(paths, options, load_given_schema(options, options.train_path), diagnostics)


def _format_percentiles(lengths: Sequence[int]) -> str:
    return " / ".join(f"{value:,.0f}" for value in np.percentile(lengths or [0], [50, 95, 100]))


def _describe_texts(examples: Sequence[Example], schema: Schema) -> _Column:
    column = {"texts": f"{len(examples):,}"}
    if schema.predicates:
        empty_count = sum(not example.relations for example in examples)
        column["without a relation"] = f"{empty_count / max(len(examples), 1):.0%}"
    column["characters: median / 95% / max"] = _format_percentiles([len(example.text) for example in examples])
    return column


def _describe_windows(
    examples: Sequence[Example], schema: Schema, tokenizer: Tokenizer, max_seq_len: int, diagnostics: Diagnostics
) -> _Column:
    lengths = [len(sample.ids) for sample in make_samples(examples, schema, tokenizer, max_seq_len, diagnostics)]
    return {"windows": f"{len(lengths):,}", "tokens in a window: median / 95% / max": _format_percentiles(lengths)}


def _count_labels(examples: Sequence[Example], schema: Schema) -> _Column:
    type_counts = Counter(span.type for example in examples for span in example.spans)
    predicate_counts = Counter(relation.predicate for example in examples for relation in example.relations)
    type_names = [name for name in schema.types if name != OBJECT or type_counts[name] or name in schema.top_level]
    column = {f"entity {name}": f"{type_counts[name]:,}" for name in type_names}
    return column | {f"relation {name}": f"{predicate_counts[name]:,}" for name in schema.predicates}


def _format_summary(dataset: Dataset, tokenizer: Tokenizer | None, max_seq_len: int, diagnostics: Diagnostics) -> str:
    columns = []
    for examples in dataset.splits.values():
        column = _describe_texts(examples, dataset.schema)
        if tokenizer:
            column |= _describe_windows(examples, dataset.schema, tokenizer, max_seq_len, diagnostics)
        columns.append(column | _count_labels(examples, dataset.schema))
    titles = dict.fromkeys(title for column in columns for title in column)
    rows = [[title, *(column.get(title, "0") for column in columns)] for title in titles]
    table = format_table([[dataset.schema.task_type, *dataset.splits], *rows])
    return f"Format: {', '.join(dataset.format_names)}\n\n{table}\n"


def check(options: CheckOptions) -> None:
    """Print the counts and the notes. What would make a model wrong raises the error that `train` would."""
    diagnostics = Diagnostics()
    dataset = _load_dataset(options, diagnostics)
    tokenizer = Tokenizer.load(locate_model(options.encoder, include_weights=False)) if options.encoder else None
    print(_format_summary(dataset, tokenizer, options.max_seq_len, diagnostics), flush=True)
    note_count = len(diagnostics.format_messages(fatal=False))
    diagnostics.report()
    dataset.schema.check_for_student(options.task_type)
    hint = "" if tokenizer else " Give --encoder to check the tokens too."
    print(f"Nothing stops training. Notes: {note_count}.{hint}")
