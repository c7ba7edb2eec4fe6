"""Runs the model in one thread, in an order that keeps long requests from blocking short ones."""

import math
import threading
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from uie_distill.data.taskflow import TaskflowResult
from uie_distill.inference.protocol import BatchCallback, Model

MAX_QUEUED_JOBS = 512
# A cost is a number of characters, with an overhead for each text.
_TEXT_OVERHEAD = 16
_MAX_SHORT_JOB_COST = 2_000
_MAX_BATCH_COST = 8_000


class QueueFullError(Exception):
    pass


class _JobCancelledError(Exception):
    pass


@dataclass(eq=False)
class _Job:
    texts: list[str]
    threshold: float | None
    cost: int
    future: Future[list[TaskflowResult]] = field(default_factory=Future)  # never marked as running, so it stays cancellable


class Scheduler:
    """Short jobs share a batch. A long job pauses after each of its batches, for one round of smaller jobs.

    A round is one batch of short jobs and one long job of at most half the cost, so that every job progresses and the
    nesting is logarithmic. All calls are in one thread, since frameworks keep state for each thread.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._lock = threading.Lock()
        self._queue: list[_Job] = []

    def submit_texts(self, texts: list[str], threshold: float | None) -> Future[list[TaskflowResult]]:
        """Queue a job. Cancelling the future drops it, or stops it after its current batch."""
        job = _Job(texts, threshold, cost=sum(len(text) + _TEXT_OVERHEAD for text in texts))
        with self._lock:
            self._remove_jobs([])
            if len(self._queue) >= MAX_QUEUED_JOBS:
                raise QueueFullError
            self._queue.append(job)
        self._executor.submit(self._run_round, math.inf)  # each round takes at least one job, so none is left behind
        return job.future

    def _remove_jobs(self, jobs: list[_Job]) -> None:
        """Remove `jobs` and all cancelled jobs from the queue. The caller holds the lock."""
        removed_jobs = set(jobs)
        self._queue = [job for job in self._queue if job not in removed_jobs and not job.future.cancelled()]

    def _take_short_jobs(self) -> list[_Job]:
        """Take the oldest short job, and later ones with its threshold that fit the batch."""
        batch: list[_Job] = []
        batch_cost = 0
        with self._lock:
            for job in self._queue:
                is_compatible = not batch or job.threshold == batch[0].threshold
                fits = job.cost <= min(_MAX_SHORT_JOB_COST, _MAX_BATCH_COST - batch_cost)
                if is_compatible and fits and not job.future.cancelled():
                    batch.append(job)
                    batch_cost += job.cost
            self._remove_jobs(batch)
        return batch

    def _take_long_job(self, max_cost: float) -> _Job | None:
        with self._lock:
            self._remove_jobs([])
            job = next((job for job in self._queue if _MAX_SHORT_JOB_COST < job.cost <= max_cost), None)
            if job:
                self._queue.remove(job)
        return job

    def _run_round(self, max_cost: float) -> None:
        if short_jobs := self._take_short_jobs():
            self._run_jobs(short_jobs)
        if long_job := self._take_long_job(max_cost):
            self._run_jobs([long_job], partial(self._pause_job, long_job))

    def _pause_job(self, job: _Job) -> None:
        if not job.future.cancelled():
            self._run_round(job.cost / 2)
        if job.future.cancelled():
            raise _JobCancelledError

    def _run_jobs(self, jobs: list[_Job], between_batches: BatchCallback | None = None) -> None:
        texts = [text for job in jobs for text in job.texts]
        try:
            results = list(self._model.stream(texts, jobs[0].threshold, between_batches))
        except Exception as error:
            self._handle_failure(jobs, error)
            return
        start = 0
        for job in jobs:
            with suppress(InvalidStateError):  # it was cancelled meanwhile
                job.future.set_result(results[start : start + len(job.texts)])
            start += len(job.texts)

    def _handle_failure(self, jobs: list[_Job], error: Exception) -> None:
        if len(jobs) == 1:
            with suppress(InvalidStateError):
                jobs[0].future.set_exception(error)
            return
        for job in jobs:  # one client's text must not fail the other requests of its batch
            self._run_jobs([job])
