"""Every retry of a database request. Retries never multiply: an error goes to the outermost loop for it."""

import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_after_delay,
    wait_fixed,
    wait_random_exponential,
)

from sgplatform.errors import StoreChangedError, StoreUnreachableError

T = TypeVar("T")
IsRetryable = Callable[[BaseException], bool]

READ_ATTEMPTS = 10
_enclosing: ContextVar[tuple[IsRetryable, ...]] = ContextVar("enclosing_retries", default=())


def retry_read(read: Callable[[], T]) -> T:
    """Neither engine gives a reader a snapshot, so a commit can remove a node in the middle of a query."""
    return _retry(
        read, lambda error: isinstance(error, StoreChangedError), stop=stop_after_attempt(READ_ATTEMPTS)
    )


def retry_transaction(attempt: Callable[[], T], is_transient: IsRetryable, seconds: float) -> T:
    """Repeat a transaction after a deadlock or a leader change. Jitter keeps rival writers apart."""
    return _retry(attempt, is_transient, stop=stop_after_delay(seconds), wait=wait_random_exponential(0.1, 4))


@dataclass
class OutageRetry:
    """Repeats idempotent work while the database is down. Threads that share one share its time limit."""

    seconds: float
    _down_since: float | None = None

    def __call__(self, work: Callable[[], T]) -> T:
        result = _retry(
            work,
            lambda error: isinstance(error, StoreUnreachableError),
            stop=self._timed_out,
            wait=wait_fixed(1),
        )
        self._down_since = None
        return result

    def _timed_out(self, state: RetryCallState) -> bool:
        if (since := self._down_since) is None:
            since = self._down_since = time.monotonic()
            if self.seconds and state.outcome:
                error = state.outcome.exception()
                logging.getLogger(__name__).warning("%s; trying again for %g s", error, self.seconds)
        return time.monotonic() - since >= self.seconds


def _retry(work: Callable[[], T], is_retryable: IsRetryable, **policy: Any) -> T:
    enclosing = _enclosing.get()
    ours = retry_if_exception(
        lambda error: is_retryable(error) and not any(outer(error) for outer in enclosing)
    )
    token = _enclosing.set((*enclosing, is_retryable))
    try:
        return Retrying(retry=ours, reraise=True, **policy)(work)
    finally:
        _enclosing.reset(token)
