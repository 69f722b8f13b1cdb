"""Batches that shrink to fit the device's memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from sgplatform.errors import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Batches:
    size: int
    """Halved whenever memory runs out, and never raised again."""

    def map(self, function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]) -> list[Result]:
        """`function` gives a result for each item of a batch."""
        results: list[Result] = []
        while batch := items[len(results) : len(results) + self.size]:
            try:
                results += function(batch)
            except torch.OutOfMemoryError as error:
                # The next try waits until this block ends: the traceback holds the failed one's tensors.
                if len(batch) == 1:
                    raise ModelError(
                        "the device has too little free memory for one picture; use fewer workers, "
                        "a smaller detector.short_side or tiling.size, or another device"
                    ) from error
                self.size = len(batch) // 2
        return results
