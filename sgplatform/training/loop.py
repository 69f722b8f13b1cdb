"""The one training loop: seeded, resumable, with weight averaging and early stopping."""

import json
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from sgplatform.backbones.device import mixed, training_dtype
from sgplatform.chunks import in_chunks
from sgplatform.errors import InputError, ModelError
from sgplatform.progress import progress_bar

Example = TypeVar("Example")
Curves = list[dict[str, float]]
MIN_STEPS_PER_EPOCH = 12
"""The batch size shrinks to give this many steps, so that small datasets get enough updates."""
WARM_UP_FRACTION = 0.05
PRETRAINED_LR_SCALE = 0.03


@dataclass(frozen=True)
class Schedule:
    """A recipe's `[schedule]` table. The optimiser is AdamW, with a warm-up and a cosine decay."""

    epochs: int = 30
    batch: int = 32
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    patience: int = 8
    """Stop after this many epochs without a better validation loss."""
    average: float = 2.0
    """The weights kept are a moving average over about this many epochs. 0 keeps the plain ones."""
    validation: float = 0.1
    """The share of the scenes to hold out, where the dataset has no `val` split."""
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.epochs, self.batch, self.patience) < 1:
            raise InputError("epochs, batch and patience must be 1 or more")
        if self.validation >= 1:
            raise InputError("validation is a share, below 1")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Repeatable random numbers and kernels inside, and the caller's own again after."""
    was = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        if device.type == "cuda":
            torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            if device.type == "cuda":
                torch.use_deterministic_algorithms(was[0], warn_only=was[1])


def fit(
    module: nn.Module,
    loss: Callable[[Sequence[Example]], Tensor],
    training: Sequence[Example],
    validation: Sequence[Example],
    schedule: Schedule,
    *,
    checkpoint: Path | None = None,
    progress: bool = False,
    pretrained: Collection[nn.Parameter] = (),
) -> Curves:
    """Leave `module` in eval mode with the weights of its best epoch, or of its last without validation.

    A run that finds its `checkpoint` file goes on from there, to the weights of an uninterrupted run.
    `pretrained` parameters get a lower learning rate.
    """
    run = _Run(module, loss, training, schedule, set(pretrained))
    if checkpoint and checkpoint.exists():
        try:
            run.restore(checkpoint)
        except (SafetensorError, RuntimeError, KeyError) as error:
            raise ModelError(f"cannot resume from {checkpoint}; delete it to start again") from error
    with progress_bar("Training", run.steps * schedule.epochs, "steps", show=progress) as advance:
        advance(run.steps * len(run.curves))
        while len(run.curves) < schedule.epochs and run.epochs_since_best < schedule.patience:
            run.train_epoch(advance)
            run.validate(validation)
            if checkpoint:
                run.save(checkpoint)
    module.load_state_dict(run.best)
    module.eval()
    return run.curves


class _Run:
    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[Any], Tensor],
        examples: Sequence[Any],
        schedule: Schedule,
        pretrained: set[nn.Parameter],
    ) -> None:
        self.module, self.loss, self.examples, self.schedule = module, loss, examples, schedule
        self.parameters = [each for each in module.parameters() if each.requires_grad]
        self.device = self.parameters[0].device
        self.steps = min(len(examples), max(math.ceil(len(examples) / schedule.batch), MIN_STEPS_PER_EPOCH))
        groups = [
            {
                "params": [each for each in self.parameters if (each in pretrained) == is_pretrained],
                "lr_scale": lr_scale,
            }
            for is_pretrained, lr_scale in ((False, 1), (True, PRETRAINED_LR_SCALE))
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)
        self.dtype = training_dtype(self.device) if self.device.type == "cuda" else torch.float32
        self.averaged: list[Tensor] = [each.detach().clone() for each in self.parameters]
        self.best = self._state()
        self.curves: Curves = []

    @property
    def epochs_since_best(self) -> int:
        losses = [row["validation_loss"] for row in self.curves if "validation_loss" in row]
        return len(losses) - 1 - int(np.argmin(losses)) if losses else 0

    def train_epoch(self, advance: Callable[[int], None]) -> None:
        schedule, epoch = self.schedule, len(self.curves)
        random = np.random.default_rng([schedule.seed, epoch])
        batches = np.array_split(random.permutation(len(self.examples)), self.steps)
        total = torch.zeros((), device=self.device)
        self.module.train()
        with seeded(int(random.integers(2**62)), self.device):
            for step, rows in enumerate(batches, start=epoch * self.steps + 1):
                done = step / (self.steps * schedule.epochs + 1)
                lr_scale = min(done / WARM_UP_FRACTION, (1 + math.cos(math.pi * done)) / 2)
                for group in self.optimiser.param_groups:
                    group["lr"] = schedule.learning_rate * lr_scale * group["lr_scale"]
                with mixed(self.device, self.dtype):
                    loss = self.loss([self.examples[row] for row in rows])
                self.optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.parameters, 5.0, foreach=True)
                self.optimiser.step()
                ema_steps = max(1.0, min(schedule.average * self.steps, step / 4))
                with torch.no_grad():
                    torch._foreach_lerp_(self.averaged, list(self.parameters), 1 / ema_steps)
                total += loss.detach()
                advance(1)
        if not total.isfinite():
            raise ModelError(f"training diverged in epoch {epoch + 1}; lower schedule.learning_rate")
        self.curves.append({"epoch": epoch + 1, "training_loss": round(total.item() / self.steps, 5)})

    @torch.no_grad()
    def validate(self, examples: Sequence[Any]) -> None:
        self.module.eval()
        self._swap_in_average()
        if examples:
            batches = in_chunks(examples, self.schedule.batch)
            with seeded(self.schedule.seed, self.device):
                total = sum(self.loss(batch).item() * len(batch) for batch in batches)
            self.curves[-1]["validation_loss"] = round(total / len(examples), 5)
        if not self.epochs_since_best:
            self.best = self._state()
        self._swap_in_average()

    def _swap_in_average(self) -> None:
        for row, parameter in enumerate(self.parameters):
            parameter.data, self.averaged[row] = self.averaged[row], parameter.data

    def _state(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.module.state_dict().items()}

    def save(self, path: Path) -> None:
        groups: dict[str, dict[Any, Tensor]] = {
            "module": self.module.state_dict(),
            "best": self.best,
            "mean": dict(enumerate(self.averaged)),
        }
        groups |= {str(row): state for row, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{key}": each for group, state in groups.items() for key, each in state.items()}
        partial = path.with_suffix(".partial")
        packed = {name: tensor.contiguous() for name, tensor in tensors.items()}
        save_file(packed, partial, {"curves": json.dumps(self.curves)})
        partial.replace(path)

    def restore(self, path: Path) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for name, tensor in load_file(path).items():
            group, key = name.split("/", 1)
            groups.setdefault(group, {})[key] = tensor.to(self.device, copy=True)
        self.module.load_state_dict(groups.pop("module"))
        self.best, means = groups.pop("best"), groups.pop("mean")
        self.averaged = [_laid_out_like(each, means[str(row)]) for row, each in enumerate(self.parameters)]
        ordered = [each for group in self.optimiser.param_groups for each in group["params"]]
        state = {
            int(row): {key: _laid_out_like(ordered[int(row)], each) for key, each in moments.items()}
            for row, moments in groups.items()
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        with safe_open(path, "pt") as file:
            self.curves = json.loads(file.metadata()["curves"])


def _laid_out_like(parameter: Tensor, saved: Tensor) -> Tensor:
    """The fused optimiser walks memory in order, so a channels-last weight needs channels-last moments."""
    return torch.empty_like(parameter).copy_(saved) if saved.shape == parameter.shape != () else saved
