"""Worker processes for the steps before and after the network. One Python process cannot keep a GPU busy."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any, NamedTuple

from uie_distill.common.signals import TERMINATION_SIGNALS
from uie_distill.core.records import Example
from uie_distill.inference.text_codec import BatchDetections, TextCodec
from uie_distill.tokenization.batches import PackedRows


class _Job(NamedTuple):
    codec: TextCodec
    finish: Callable[[Example], Any]


class _EncodedChunk(NamedTuple):
    pickled_texts: bytes  # the parent only passes these on, so it does not unpickle them
    rows: PackedRows


_job: _Job  # set in each worker


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _start_worker(job: _Job) -> None:
    global _job
    _job = job
    gc.freeze()  # collecting the parent's tensors here would call CUDA
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for signal_number in TERMINATION_SIGNALS:
        signal.signal(signal_number, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _encode_chunk(texts: list[str]) -> _EncodedChunk:
    encoded_texts, rows = _job.codec.encode_texts(texts)
    return _EncodedChunk(pickle.dumps(encoded_texts), rows)


def _finish_chunk(pickled_texts: bytes, batches: list[BatchDetections]) -> list[Any]:
    return list(map(_job.finish, _job.codec.build_examples(pickle.loads(pickled_texts), batches)))


def _read_ahead[T](futures: Iterable[Future[T]], count: int) -> Iterator[T]:
    """Yield the results in order, with up to `count` futures pending."""
    pending: deque[Future[T]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > count:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def extract_in_workers[T](
    chunks: Iterable[list[str]],
    codec: TextCodec,
    detect: Callable[[PackedRows], list[BatchDetections]],
    finish: Callable[[Example], T],
    worker_count: int,
) -> Iterator[T]:
    """Yield `finish` of each text's example, in order. Only `detect` runs in this process.

    The workers are forked, so they start at once and need no importable main module. They never call the framework.
    """
    pool = ProcessPoolExecutor(worker_count, multiprocessing.get_context("fork"), _start_worker, (_Job(codec, finish),))
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about a fork beside threads
            pool.submit(int).result()  # forks all workers
        encoded_chunks = _read_ahead((pool.submit(_encode_chunk, chunk) for chunk in chunks), worker_count)
        futures = (pool.submit(_finish_chunk, chunk.pickled_texts, detect(chunk.rows)) for chunk in encoded_chunks)
        for results in _read_ahead(futures, worker_count):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
