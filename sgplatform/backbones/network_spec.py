"""Describes a frozen network to the runtime, without loading it."""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from sgplatform.hub.download import model_config, weights_digest

Inputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Int8Plan:
    calibration: Callable[[], Sequence[Inputs]]
    """Fixed inputs, so that results never depend on which of a user's pictures came first."""
    float_layers: int
    """How many convolutions at the start stay in floating point."""


@dataclass(frozen=True)
class NetworkSpec:
    model: str
    """The hub name or folder of its weights."""
    network: Callable[..., nn.Module]
    """A module class that takes `model` and the `arguments`. It maps batches to a sequence of batches."""
    arguments: tuple[object, ...]
    examples: tuple[Inputs, Inputs]
    """Two batches of one: to export on, and to check the export. Axes in which they differ are dynamic."""
    int8: Int8Plan | None = None
    exportable: bool = True
    """False saves a slow export that is known to fail."""
    int8_linear: bool = False
    """For a transformer, in place of `int8`: its linear layers run in 8 bits."""

    def module(self) -> nn.Module:
        """In float32 on the CPU."""
        # Building draws random numbers, and a training run must not depend on what was cached.
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            return self.network(self.model, *self.arguments).eval().requires_grad_(False)

    def key(self) -> str:
        """Changes with the weights, the config, and the code that wraps it."""
        shapes = [[each.shape for each in inputs] for inputs in self.examples]
        parts = (
            shapes,
            weights_digest(self.model),
            model_config(self.model),
            self.network.__name__,
            self.arguments,
        )
        return f"{hashlib.sha256(repr(parts).encode()).hexdigest()} {source_digest(self.network)}"


def source_digest(code: Callable[..., object]) -> str:
    """Of the file that defines it."""
    return hashlib.sha256(Path(inspect.getfile(code)).read_bytes()).hexdigest()


def noise_examples(fixed_size: tuple[int, int] | None = None) -> tuple[Inputs, Inputs]:
    """Examples for a network that takes bytes (B, H, W, 3), of any size unless it has a width and height."""
    generator = torch.Generator().manual_seed(0)
    first, second = (
        torch.randint(256, (1, height, width, 3), dtype=torch.uint8, generator=generator)
        for width, height in (fixed_size or (320, 256), fixed_size or (224, 288))
    )
    return (first,), (second,)
