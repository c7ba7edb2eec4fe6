"""The latency of single sentences on an idle server, and beside a client that sends requests of 200,000 characters.

Usage: python benchmarks/server_load.py MODEL_DIRECTORY TEXTS [--seconds 10]. The server listens on loopback.
"""

import argparse
import http.client
import json
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice

from common import start_server

from uie_distill.data.texts import read_texts

LONG_REQUEST_CHARS = 200_000


def measure_latencies(port: int, texts: Sequence[str], seconds: float) -> list[float]:
    """Send one text after another for `seconds`, and return each latency in milliseconds."""
    latencies = []
    deadline = time.perf_counter() + seconds
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for text in cycle(texts):
            start_time = time.perf_counter()
            if start_time > deadline:
                break
            connection.request("POST", "/taskflow/uie", json.dumps({"data": {"text": text}}).encode())
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, body
            latencies.append(1000 * (time.perf_counter() - start_time))
    return latencies


def print_latencies(name: str, latencies: Sequence[float]) -> None:
    print(
        f"{name:34}{len(latencies):7,} requests, median {statistics.median(latencies):8.1f} ms, max {max(latencies):8.1f} ms"
    )


def run_scenarios(port: int, sentences: Sequence[str], seconds: float) -> None:
    long_text = " ".join(islice(cycle(sentences), LONG_REQUEST_CHARS // 4))[:LONG_REQUEST_CHARS]
    measure_latencies(port, sentences, 1)  # warm-up
    print_latencies("sentences alone", measure_latencies(port, sentences, seconds))
    print_latencies("long requests alone", measure_latencies(port, [long_text], seconds))
    with ThreadPoolExecutor(16) as clients:
        long_client = clients.submit(measure_latencies, port, [long_text], seconds)
        print_latencies("sentences beside long requests", measure_latencies(port, sentences, seconds))
        print_latencies("long requests beside sentences", long_client.result())
        futures = [clients.submit(measure_latencies, port, sentences, seconds) for _ in range(16)]
        print_latencies("sentences from 16 clients", [latency for future in futures for latency in future.result()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_directory")
    parser.add_argument("texts")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    with start_server(arguments.model_directory, arguments.threads) as port:
        run_scenarios(port, list(read_texts(arguments.texts)), arguments.seconds)


if __name__ == "__main__":
    main()
