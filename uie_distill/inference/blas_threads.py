"""Decoding on one BLAS thread.

After a product on several threads, NumPy's BLAS keeps them spinning, on the cores that the encoder's next batch needs.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_limit_lock = threading.Lock()


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """The limit is process-wide, so only one thread at a time sets and restores it. The others do not wait."""
    if not _limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with _get_blas_controller().limit(limits=1):
            yield
    finally:
        _limit_lock.release()
