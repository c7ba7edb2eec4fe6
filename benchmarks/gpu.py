"""Speed on a GPU with PyTorch: `train` beside UIE Slim's method, and `predict` from file to file."""

import argparse
import gc
import json
import math
import tempfile
from itertools import cycle, islice
from pathlib import Path

from common import COMMAND, MINILM, format_flags, run_process

from uie_distill import cli
from uie_distill.common.diagnostics import Diagnostics
from uie_distill.data.datasets import load_files
from uie_distill.data.texts import read_texts
from uie_distill.model.pretrained import load_pretrained
from uie_distill.options import LabelOptions
from uie_distill.tokenization.samples import make_samples


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train")
    train.add_argument("data", help="an annotation file")
    train.add_argument("--encoder", default=MINILM)
    train.add_argument("--batch_sizes", type=int, nargs="+", default=[16, 128])
    train.add_argument("--steps", type=int, default=600)
    train.add_argument("--baseline_steps", type=int, default=25)
    predict = commands.add_parser("predict")
    predict.add_argument("model")
    predict.add_argument("texts", help="they are repeated, each with a different number appended")
    predict.add_argument("--count", type=int, default=100_000)
    return parser.parse_args()


def pop_peak_gigabytes():
    import torch

    peak = torch.cuda.max_memory_allocated() / 1e9
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peak


def measure_train_command(args, batch_size, text_count):
    """Return the texts a second over all steps, which includes capturing the graphs, and over their second half."""
    epoch_count = math.ceil(args.steps * batch_size / text_count)
    with tempfile.TemporaryDirectory() as directory:
        options = format_flags(train_path=args.data, encoder=args.encoder, batch_size=batch_size, num_epochs=epoch_count)
        cli.main(["train", *options, *format_flags(save_dir=directory, device="gpu", backend="torch", valid_steps=10**9)])
        rows = [json.loads(line) for line in Path(directory, "metrics.jsonl").read_text().splitlines()]
    middle, last = rows[len(rows) // 2], rows[-1]
    steady_rate = text_count * (last["epoch"] - middle["epoch"]) / (last["seconds"] - middle["seconds"])
    return text_count * epoch_count / last["seconds"], steady_rate


def compare_training(args):
    from dense_baseline import measure_training

    data = load_files({"train": args.data}, LabelOptions(), None, Diagnostics())
    encoder = load_pretrained(args.encoder)
    samples = make_samples(data.splits["train"], data.schema, encoder.tokenizer, 256, Diagnostics())
    for batch_size in args.batch_sizes:
        overall_rate, rate = measure_train_command(args, batch_size, len(data.splits["train"]))
        gigabytes = pop_peak_gigabytes()
        print(f"batch {batch_size}, ours: {rate:,.0f} texts/s ({overall_rate:,.0f} with the warm-up), {gigabytes:.1f} GB")
        for precision in ("float32", "bfloat16") if args.baseline_steps else ():
            baseline_rate = measure_training(
                encoder.config, data.schema, samples, batch_size, precision, args.baseline_steps
            )
            summary = f"{baseline_rate:,.0f} texts/s, {pop_peak_gigabytes():.1f} GB; ours is {rate / baseline_rate:.1f}x"
            print(f"batch {batch_size}, baseline in {precision}: {summary}", flush=True)


def time_predict_command(args, count):
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "texts.txt")
        texts = islice(cycle(list(read_texts(args.texts))), count)
        input_path.write_text("".join(f"{text} {index}\n" for index, text in enumerate(texts)), "utf-8")
        options = format_flags(
            model_path=args.model, input=input_path, output=Path(directory, "results.jsonl"), device="gpu"
        )
        return run_process([*COMMAND, "predict", *options]).seconds


def measure_prediction(args):
    startup_seconds = time_predict_command(args, 10)
    seconds = time_predict_command(args, args.count)
    print(f"predict: 10 texts in {startup_seconds:.1f} s, {args.count:,} in {seconds:.1f} s")
    print(f"{args.count / seconds:,.0f} texts/s with the start-up, {args.count / (seconds - startup_seconds):,.0f} without")


if __name__ == "__main__":
    arguments = parse_arguments()
    {"train": compare_training, "predict": measure_prediction}[arguments.command](arguments)
