"""Streaming pipeline stages with bounded buffers."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAITING_BATCHES = 8


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int, ahead: int
) -> Iterator[Result]:
    """An ordered, threaded `map` that prefetches at most `ahead` items."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="sgp-ingest")
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            while started and (len(started) > ahead or started[0].done()):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batched_by(key: Callable[[Item], Hashable], items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Batch items by key. When the buffer is full, the largest partial batch is emitted early."""
    waiting: dict[Hashable, list[Item]] = {}
    for item in items:
        waiting.setdefault(key(item), []).append(item)
        fullest = max(waiting, key=lambda name: len(waiting[name]))
        if len(waiting[fullest]) == size or sum(map(len, waiting.values())) >= _WAITING_BATCHES * size:
            yield waiting.pop(fullest)
    yield from waiting.values()
