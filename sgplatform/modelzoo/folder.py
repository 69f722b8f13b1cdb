"""A trained model on disk: safetensors and JSON, so that loading one never runs its author's code."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from safetensors import SafetensorError
from safetensors import numpy as array_files

from sgplatform.errors import ModelError
from sgplatform.hub.checksums import checked, write_checked
from sgplatform.priors.arrays import statistics_from_arrays, statistics_to_arrays
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT = 1
CARD, WEIGHTS, PRIOR, PROVENANCE = (
    "model.json",
    "weights.safetensors",
    "prior.safetensors",
    "learned_from.json",
)


@dataclass(frozen=True)
class Seen:
    """Images that a component learned from or was tuned on. Each maps `Image.id` to the image's name.

    An id changes when an image gains its pixels or is imported into another dataset; its name does not.
    """

    labels: dict[str, str] = field(default_factory=dict)
    pixels: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, scenes: Iterable[SceneGraph], *, labels: bool = True, pixels: bool = False) -> Self:
        images = {scene.id: scene.image.name for scene in scenes}
        return cls(images if labels else {}, images if pixels else {})

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.labels | other.labels, self.pixels | other.pixels)


@dataclass(frozen=True)
class ModelCard:
    """A model's metadata: everything but its weights and its prior."""

    name: str = "unnamed"
    kind: str = "relations"
    architecture: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """What the architecture needs to build the network again."""
    vocabulary: dict[str, list[str]] = field(default_factory=dict)
    calibration: list[float] = field(default_factory=list)
    recipe: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    """The dataset, the choice of scenes and their fingerprint."""
    metrics: dict[str, float] = field(default_factory=dict)
    """On the validation scenes."""
    curves: list[dict[str, float]] = field(default_factory=list)
    """One row per epoch."""
    earlier: list[dict[str, Any]] = field(default_factory=list)
    """The recipe and data of each run that this one built on, the first run first."""
    learned_from: dict[str, Seen] = field(default_factory=dict)
    """By component, such as `core` and `calibration`."""


@dataclass(frozen=True)
class Trained:
    """What a trainer returns and a model folder holds."""

    card: ModelCard
    weights: "Mapping[str, Tensor]"
    statistics: Statistics = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        from safetensors.torch import save

        folder.mkdir(parents=True, exist_ok=True)
        write_checked(
            folder / WEIGHTS, save, {name: each.contiguous() for name, each in self.weights.items()}
        )
        if self.statistics:
            write_checked(folder / PRIOR, array_files.save, statistics_to_arrays(self.statistics))
        fields = {"format": FORMAT, **vars(self.card)}
        provenance = {component: vars(seen) for component, seen in fields.pop("learned_from").items()}
        for name, value, indent in ((PROVENANCE, provenance, None), (CARD, fields, 1)):
            (folder / name).write_text(json.dumps(value, indent=indent, ensure_ascii=False) + "\n", "utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        from safetensors.torch import load_file

        card = read_card(folder)
        try:
            prior = folder / PRIOR
            statistics = (
                statistics_from_arrays(array_files.load_file(checked(prior))) if prior.exists() else {}
            )
            return cls(card, load_file(checked(folder / WEIGHTS)), statistics)
        except (OSError, SafetensorError, KeyError) as error:
            raise ModelError(f"the weights or the prior in {folder} cannot be read: {error}") from error


def read_card(folder: Path) -> ModelCard:
    fields, provenance = _read_object(folder / CARD), _read_object(folder / PROVENANCE)
    if (found := fields.pop("format", None)) != FORMAT:
        raise ModelError(f"{folder / CARD} has format {found}, and this version reads format {FORMAT}")
    try:
        return ModelCard(**fields, learned_from={name: Seen(**seen) for name, seen in provenance.items()})
    except TypeError as error:
        raise ModelError(f"{folder} does not describe a model: {error}") from error


def _read_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} cannot be read: {error}") from error


def digest_of(folder: Path, card: ModelCard) -> str:
    """A hash of everything that affects a model's predictions."""
    behaviour = json.dumps([card.architecture, card.settings, card.vocabulary, card.calibration])
    return hashlib.sha256((folder / WEIGHTS).read_bytes() + behaviour.encode()).hexdigest()[:8]


def compact_weights(module: "nn.Module") -> "dict[str, Tensor]":
    """The module's state on the CPU, its parameters in half precision."""
    parameters = {name for name, _ in module.named_parameters()}
    state = {name: tensor.to("cpu", copy=True) for name, tensor in module.state_dict().items()}
    return {name: tensor.half() if name in parameters else tensor for name, tensor in state.items()}
