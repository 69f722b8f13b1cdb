"""Lets a long run outlast a restart of the database."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from sgplatform.errors import StoreUnreachableError

T = TypeVar("T")


@dataclass
class Patience:
    """Repeats work that may safely be done twice. Threads share one, and so share the wait."""

    seconds: float
    _lost_at: float | None = None

    def __call__(self, work: Callable[[], T]) -> T:
        while True:
            try:
                result = work()
            except StoreUnreachableError as error:
                first = self._lost_at is None
                self._lost_at = self._lost_at or time.monotonic()
                if time.monotonic() - self._lost_at >= self.seconds:
                    raise
                if first:
                    logging.getLogger(__name__).warning("%s; trying again for %g s", error, self.seconds)
                time.sleep(1)
            else:
                self._lost_at = None
                return result
