"""One stream through several processes."""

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
_ITEMS_AT_ONCE = 2


def can_copy(value: object) -> bool:
    with suppress(ModelError):
        return bool(_packed(value))
    return False


def _packed(value: object) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise ModelError(
            f"the models cannot be copied to a worker process ({error}); use 1 worker"
        ) from error


def spread(
    work: Callable[[Iterator[Item]], Iterable[Result]], items: Iterable[Item], workers: int, threads: int
) -> Generator[Result, None, None]:
    """Each process runs a copy of `work` on a stream of items, which it takes as it needs them.

    Items are drawn in the calling thread. While that is busy the workers wait, so results do not pile up.
    """
    if not (first := list(islice(rest := iter(items), 1))):
        return
    inbox: queue.SimpleQueue[tuple[Child, int, Any]] = queue.SimpleQueue()
    packed, remaining, processes = _packed(work), chain(first, rest), []
    try:
        for _ in range(workers):
            processes.append(
                process := subprocesses.start(f"{__name__}:serve", env={"OMP_NUM_THREADS": str(threads)})
            )
            threading.Thread(target=_listen, args=(process, packed, inbox), daemon=True).start()
        while workers:
            process, kind, value = inbox.get()
            if kind == _NEXT:
                some = list(islice(remaining, _ITEMS_AT_ONCE))
                with suppress(BrokenPipeError):  # its listener tells of that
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
