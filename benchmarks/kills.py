"""Kill a training run at random times, resume it each time, and compare its weights with those of an uninterrupted run."""

import random
import subprocess
import tempfile
import time
from pathlib import Path

from common import COMMAND, ENV, MINILM, format_flags, parse_arguments, run_process

from uie_distill import Extractor
from uie_distill.common.file_names import BEST_DIRECTORY
from uie_distill.common.temporary import TEMPORARY_PATTERN
from uie_distill.model.weights import PADDLE_FILE

STEPS_BETWEEN_SAVES = 3  # so few that many kills interrupt a save


def build_train_command(args, run_directory):
    flags = format_flags(train_path=args.data, encoder=args.encoder, encoder_layers=1, num_epochs=args.epochs)
    flags += format_flags(valid_steps=STEPS_BETWEEN_SAVES, threads=1, save_dir=run_directory, resume=True)
    return [*COMMAND, "train", *flags]


def kill_training(command, delay_seconds):
    """Kill `command` `delay_seconds` after it starts to train. Return whether it was still running."""
    with subprocess.Popen(command, env=ENV, stderr=subprocess.PIPE, text=True) as process:
        if not any(line.startswith("Training on") for line in process.stderr):
            return False
        time.sleep(delay_seconds)
        was_running = process.poll() is None
        process.kill()
    return was_running


def interrupt_training(command, run_directory, attempt_count, max_delay_seconds):
    """Return the number of kills, and of those that interrupted a save. Fail if a checkpoint does not load."""
    rng = random.Random(0)
    kill_count = 0
    interrupted_save_count = 0
    for _ in range(attempt_count):
        if kill_training(command, rng.uniform(0, max_delay_seconds)):
            kill_count += 1
            interrupted_save_count += any(run_directory.rglob(TEMPORARY_PATTERN))
        if (run_directory / BEST_DIRECTORY).exists():
            Extractor.load(run_directory, threads=1)("A test sentence.")
    return kill_count, interrupted_save_count


def read_weight_bytes(run_directory):
    return (run_directory / BEST_DIRECTORY / PADDLE_FILE).read_bytes()


def main():
    args = parse_arguments(__doc__, "data", encoder=MINILM, kills=20, epochs=30)
    with tempfile.TemporaryDirectory() as directory:
        uninterrupted_run = Path(directory, "uninterrupted")
        interrupted_run = Path(directory, "interrupted")
        run_seconds = run_process(build_train_command(args, uninterrupted_run)).seconds
        command = build_train_command(args, interrupted_run)
        max_delay_seconds = 1.5 * run_seconds / args.kills
        kill_count, interrupted_save_count = interrupt_training(command, interrupted_run, args.kills, max_delay_seconds)
        run_process(command)
        are_weights_equal = read_weight_bytes(interrupted_run) == read_weight_bytes(uninterrupted_run)
    print(f"{kill_count} kills, {interrupted_save_count} of them during a save; every checkpoint loaded")
    print(f"the final weights are equal: {are_weights_equal}")


if __name__ == "__main__":
    main()
