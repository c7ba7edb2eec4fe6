"""Test F1 through train.py and evaluate.py, for each of --seeds.

--flags='...' holds further flags for train.py. --keep names a directory in which to keep the runs.
"""

import json
import shlex
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from common import MINILM, ROOT, format_flags, parse_arguments, run_process


class RunResult(NamedTuple):
    entity_f1: float
    relation_f1: float
    training_seconds: float


def train_and_evaluate(args, seed, run_directory):
    shared_flags = format_flags(match=args.match, threads=args.threads)
    train_flags = format_flags(train_path=args.train, dev_path=args.dev, encoder=args.encoder)
    train_flags += format_flags(seed=seed, save_dir=run_directory)
    training = run_process([sys.executable, ROOT / "train.py", *train_flags, *shared_flags, *shlex.split(args.flags)])
    scores_path = run_directory / "test.json"
    evaluate_flags = format_flags(model_path=run_directory, test_path=args.test, output=scores_path)
    run_process([sys.executable, ROOT / "evaluate.py", *evaluate_flags, *shared_flags])
    scores = json.loads(scores_path.read_text("utf-8"))
    return RunResult(scores["entity_f1"], scores["relation_f1"], training.seconds)


def print_result(name, result):
    scores = f"entity F1 {100 * result.entity_f1:.1f}, relation F1 {100 * result.relation_f1:.1f}"
    print(f"{name}: {scores}, {result.training_seconds / 60:.1f} minutes", flush=True)


def main():
    defaults = {"encoder": MINILM, "seeds": "1,2,3", "flags": "", "match": "span", "threads": None, "keep": None}
    args = parse_arguments(__doc__, "train", "dev", "test", **defaults)
    results = []
    for seed in args.seeds.split(","):
        with tempfile.TemporaryDirectory() as directory:
            results.append(train_and_evaluate(args, seed, Path(args.keep or directory, seed)))
        print_result(f"seed {seed}", results[-1])
    field_means = [mean(values) for values in zip(*results, strict=True)]
    print_result("mean", RunResult(*field_means))


if __name__ == "__main__":
    main()
