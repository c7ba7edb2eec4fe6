"""One epoch on one thread, beside ten times the data (--compare size) or two one-thread ranks (--compare ranks)."""

import sys
import tempfile
from pathlib import Path

from common import COMMAND, ENV, MINILM, ROOT, format_flags, parse_arguments, run_command, run_process

from uie_distill.common.reading import read_rows

RANK_ENV = ENV | {"PADDLE_DISTRI_BACKEND": "gloo", "GLOO_SOCKET_IFNAME": "lo"}


def build_two_rank_command(port):
    launcher_flags = format_flags(nproc_per_node=2, master=f"127.0.0.1:{port}", host="127.0.0.1")
    return [sys.executable, "-m", "paddle.distributed.launch", *launcher_flags, ROOT / "train.py"]


def read_training_seconds(run_directory):
    seconds = [row["seconds"] for _, row in read_rows(run_directory / "metrics.jsonl") if "seconds" in row]
    return seconds[-1]


def measure_epoch(name, train_command, args, copy_count=1):
    lines = args.data.read_text("utf-8").strip().split("\n") * copy_count
    with tempfile.TemporaryDirectory() as directory:
        train_path = Path(directory, "data.jsonl")
        train_path.write_text("\n".join(lines), "utf-8")
        run_directory = Path(directory, "run")
        flags = format_flags(train_path=train_path, save_dir=run_directory, encoder=args.encoder, encoder_layers=args.layers)
        flags += format_flags(num_epochs=1, valid_steps=10**6, threads=1)
        training = run_process([*train_command, *flags], env=RANK_ENV, cwd=directory)  # the launcher writes logs to cwd
        milliseconds_per_text = 1000 * read_training_seconds(run_directory) / len(lines)
        reading = run_command("check", train_path=train_path)
    memory = f"peak {training.peak_megabytes:.0f} MB ({reading.peak_megabytes:.0f} MB to read the data)"
    print(f"{name}: {milliseconds_per_text:.2f} ms a text, {memory}", flush=True)


def main():
    args = parse_arguments(__doc__, "data", encoder=MINILM, layers=6, compare="size", port=29611)
    measure_epoch("one rank", [*COMMAND, "train"], args)
    if args.compare == "size":
        measure_epoch("ten times the data", [*COMMAND, "train"], args, copy_count=10)
    else:
        measure_epoch("two ranks", build_two_rank_command(args.port), args)


if __name__ == "__main__":
    main()
