"""A chat teacher against a stand-in server: texts a second by requests in flight, and peak memory by the number of texts."""

import sys
import tempfile
import time
from pathlib import Path

from common import COMMAND, ENV, ROOT, format_flags, parse_arguments, run_process

sys.path.append(str(ROOT / "tests"))
from chat_server import ChatServer, build_completion

REPLY_SECONDS = 0.5
TEXTS_PER_SLOT = 40  # for each request in flight, so that every run takes about 20 seconds
SCHEMA = '[{"company": ["seat"]}, "city"]'
REPLY = build_completion(
    {
        "entities": [{"text": "Nokia", "type": "company"}, {"text": "Espoo", "type": "city"}],
        "relations": [{"subject": "Nokia", "predicate": "seat", "object": "Espoo"}],
    }
)


def run_distill(respond, text_count, concurrency):
    """Return the seconds and the peak megabytes of one `distill` process."""
    with tempfile.TemporaryDirectory() as directory, ChatServer(respond) as server:
        texts_path = Path(directory, "texts.txt")
        with texts_path.open("w") as file:
            file.writelines(f"Nokia opened shop {number} in Espoo, near its head office.\n" for number in range(text_count))
        options = format_flags(
            schema=SCHEMA, unlabeled_path=texts_path, save_dir=Path(directory, "data"), synthetic_ratio=-1
        )
        options += format_flags(chat_model="stand-in", chat_url=server.url, chat_concurrency=concurrency)
        seconds, megabytes, _ = run_process([*COMMAND, "distill", *options], env=ENV | {"OPENAI_API_KEY": ""})
    return seconds, megabytes


def measure_rate(concurrency):
    """Return texts a second, from the first request to the last reply."""
    arrival_times = []

    def respond_slowly(text, request):
        arrival_times.append(time.perf_counter())
        time.sleep(REPLY_SECONDS)
        return REPLY

    run_distill(respond_slowly, TEXTS_PER_SLOT * concurrency, concurrency)
    return len(arrival_times) / (max(arrival_times) + REPLY_SECONDS - min(arrival_times))


args = parse_arguments(__doc__, concurrencies="1,32", text_counts="10000,100000")
rates = {int(value): measure_rate(int(value)) for value in args.concurrencies.split(",") if value}
for concurrency, rate in rates.items():
    print(f"{concurrency} in flight: {rate:.1f} texts/s, {rate / min(rates.values()):.1f} times the slowest", flush=True)
for text_count in [int(value) for value in args.text_counts.split(",") if value]:
    seconds, megabytes = run_distill(lambda text, request: REPLY, text_count, concurrency=32)
    print(f"{text_count:,} texts: peak {megabytes:.0f} MB, {seconds:.0f} s", flush=True)
