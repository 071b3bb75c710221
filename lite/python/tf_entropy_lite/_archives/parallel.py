"""Codes pieces on several threads, and hands their results over in order.

It does without `concurrent.futures`, whose import takes as long as restoring 15 MB.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_THREADS = 1024

BATCH_SIZE = 2**21
"""Small jobs go to a thread together, until they have this many bytes."""

MAX_WORKERS = 16
"""It bounds the memory, and a disk is the limit long before."""

Reply: TypeAlias = "SimpleQueue[list[Any] | Exception]"
Tasks: TypeAlias = "SimpleQueue[tuple[Iterator[Any], Reply] | None]"


def in_order(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    size_of: Callable[[Job], int],
    threads: int,
) -> Iterator[Result]:
    """`function` of each job. The jobs are taken only a little ahead of the results."""
    tasks: Tasks = SimpleQueue()
    replies: deque[Reply] = deque()
    workers: list[threading.Thread] = []
    try:
        for batch in _batches(jobs, size_of):
            replies.append(SimpleQueue())
            tasks.put((map(function, batch), replies[-1]))
            if len(workers) < min(threads, MAX_WORKERS):
                worker = threading.Thread(target=_work, args=[tasks], daemon=True)
                worker.start()
                workers.append(worker)
            if len(replies) > len(workers) + 1:
                yield from _results(replies.popleft())
        while replies:
            yield from _results(replies.popleft())
    finally:
        tasks.put(None)
        for worker in workers:
            worker.join()


def _work(tasks: Tasks) -> None:
    while task := tasks.get():
        work, reply = task
        try:
            reply.put(list(work))
        except Exception as error:
            reply.put(error)
    tasks.put(None)  # For the next worker.


def _results(reply: Reply) -> list[Any]:
    outcome = reply.get()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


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
