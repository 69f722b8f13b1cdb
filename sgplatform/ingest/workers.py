"""A process pool in which each worker runs one long-lived generator over a shared stream of items.

The pipeline overlaps decoding with inference and batches by image size, so it needs a stream, not separate
tasks. Executors were also tried: `concurrent.futures` and pebble run the user's main script again, and
loky's workers outlive a killed parent.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeVar

import cloudpickle

from sgplatform import subprocesses
from sgplatform.errors import ModelError
from sgplatform.subprocesses import Child

Item = TypeVar("Item")
Result = TypeVar("Result")

_NEXT, _RESULT, _ERROR, _DONE = range(4)
_ITEMS_PER_REQUEST = 2


def can_copy(value: object) -> bool:
    with suppress(ModelError):
        return bool(_pickled(value))
    return False


def _pickled(value: object) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise ModelError(
            f"the models cannot be copied to a worker process ({error}); use 1 worker"
        ) from error


def in_processes(
    work: Callable[[Iterator[Item]], Iterable[Result]], items: Iterable[Item], workers: int, threads: int
) -> Generator[Result, None, None]:
    """Run a copy of `work` in each process, on items that it pulls on demand. Results are unordered.

    Items are read in the calling thread. Workers wait while it is busy, so results do not pile up.
    """
    if not (first := list(islice(rest := iter(items), 1))):
        return
    inbox: queue.SimpleQueue[tuple[Child, int, Any]] = queue.SimpleQueue()
    pickled, remaining, processes = _pickled(work), chain(first, rest), []
    try:
        for _ in range(workers):
            processes.append(
                process := subprocesses.start(f"{__name__}:serve", env={"OMP_NUM_THREADS": str(threads)})
            )
            threading.Thread(target=_listen, args=(process, pickled, inbox), daemon=True).start()
        while workers:
            process, kind, value = inbox.get()
            if kind == _NEXT:
                some = list(islice(remaining, _ITEMS_PER_REQUEST))
                with suppress(BrokenPipeError):  # the listener thread reports a dead worker
                    _send(process.stdin, some)
            elif kind == _RESULT:
                yield value
            elif kind == _DONE:
                workers -= 1
            else:
                raise value
    finally:
        for process in processes:
            subprocesses.stop(process)


def _listen(process: Child, work: bytes, inbox: "queue.SimpleQueue[tuple[Child, int, Any]]") -> None:
    assert process.stdout
    try:
        _send(process.stdin, work)
        while (message := pickle.load(process.stdout))[0] in (_NEXT, _RESULT):
            inbox.put((process, message[0], message[1]))
    except (EOFError, OSError, pickle.UnpicklingError):
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        cause = (
            f"a worker process died with status {process.returncode}; if memory ran out, use fewer workers"
        )
        message = _ERROR, ModelError(cause)
    except Exception as error:
        message = _ERROR, error
    inbox.put((process, message[0], message[1]))


def serve() -> None:
    """A worker's main function. It ends at its next message if the parent has died."""
    replies = subprocesses.replies()

    def take() -> list[Any]:
        _send(replies, (_NEXT, None))
        return pickle.load(sys.stdin.buffer)

    with suppress(BrokenPipeError):
        try:
            for result in pickle.loads(pickle.load(sys.stdin.buffer))(chain.from_iterable(iter(take, []))):
                _send(replies, (_RESULT, result))
            _send(replies, (_DONE, None))
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            _send(replies, (_ERROR, error))
    os._exit(0)


def _send(pipe: Any, message: object) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()
