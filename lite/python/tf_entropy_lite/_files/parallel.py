"""Codes pieces on several threads, and hands their results over in order.

It does without `concurrent.futures`, whose import takes as long as restoring 15 MB.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Job = TypeVar("Job")

MAX_THREADS = 1024

BATCH_SIZE = 2**21
"""Small jobs go to a thread together, until they have this many bytes."""

MAX_BATCHES = 16
"""Under way at once. It bounds the memory, and a disk is the limit long before."""


def in_order(
    function: Callable[[Job], bytes],
    jobs: Iterable[Job],
    size_of: Callable[[Job], int],
    threads: int,
) -> Iterator[bytes]:
    """`function` of each job."""
    running: deque[_Worker] = deque()
    try:
        for batch in _batches(jobs, size_of):
            done = running.popleft().results() if len(running) == min(threads, MAX_BATCHES) else []
            running.append(_Worker(map(function, batch)))
            yield from done
        while running:
            yield from running.popleft().results()
    finally:
        for worker in running:
            worker.join()


class _Worker(threading.Thread):
    def __init__(self, work: Iterator[bytes]) -> None:
        super().__init__()
        self._work = work
        self._outcome: list[bytes] | Exception = []
        self.start()

    def run(self) -> None:
        try:
            self._outcome = list(self._work)
        except Exception as error:
            self._outcome = error

    def results(self) -> list[bytes]:
        self.join()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


def _batches(jobs: Iterable[Job], size_of: Callable[[Job], int]) -> Iterator[list[Job]]:
    batch: list[Job] = []
    total = 0
    for job in jobs:
        batch.append(job)
        total += size_of(job)
        if total >= BATCH_SIZE:
            yield batch
            batch, total = [], 0
    yield batch
