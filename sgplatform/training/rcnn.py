"""The trainer of Faster R-CNN and Cascade R-CNN."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from sgplatform.backbones.device import training_dtype
from sgplatform.errors import InputError
from sgplatform.evaluation.average_precision import mean_average_precision
from sgplatform.models.detectors.base import KIND, Detector
from sgplatform.models.detectors.rcnn import ARCHITECTURE, RcnnDetector, network_of
from sgplatform.models.detectors.rcnn_loss import background_weights, rcnn_loss
from sgplatform.models.detectors.rcnn_network import RcnnNetwork
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.models.detectors.settings import LONGEST_SIDE
from sgplatform.models.detectors.targets import Targets
from sgplatform.models.detectors.tiled import TiledDetector
from sgplatform.models.detectors.trunk import Trunk
from sgplatform.modelzoo.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.modelzoo.settings import settings_from
from sgplatform.progress import tracked
from sgplatform.scene import SceneGraph
from sgplatform.training.job import Job, with_pixels
from sgplatform.training.views import View, ingest_views

LEAST_SCORE = 0.01
"""Of the boxes that mAP ranks."""
_VIEWS_FOR_COMPONENTS = 12
_RELATED_SHARE = 0.9


def run(job: Job) -> Trained:
    training, validation = with_pixels(job.training), with_pixels(job.validation)
    parent = job.parent.card if job.parent else ModelCard(kind=KIND, architecture=ARCHITECTURE)
    if parent.architecture != ARCHITECTURE:
        raise InputError(f"{parent.name} is not an R-CNN, so this recipe cannot start from it")
    labels = parent.vocabulary.get("labels", [])
    labels = labels + sorted({label for scene in training for label in scene.objects.labels} - set(labels))
    if not (training and labels):
        raise InputError("a detector needs labelled boxes on image files; import with --images")
    settings = _settings(job)
    complete = settings.unboxed == "background" or (
        settings.unboxed == "auto" and not boxes_only_related(training)
    )
    sizes, tiling = settings.for_ingest(), settings.tiles()
    examples = [(scene, view) for scene in training for view in ingest_views(scene.image, sizes, tiling)]
    views = [view for _, view in examples]
    dtype = training_dtype(job.device)
    network = RcnnNetwork(settings, len(labels)).to(job.device)
    pretrained = network.take_pretrained()
    if job.parent:
        _inherit(network, network_of(job.parent, parent.name))
    elif settings.frozen:
        some = views[:: max(len(views) // _VIEWS_FOR_COMPONENTS, 1)]
        network.trunk.fit_components((view.pixels().to(job.device) for view in some), dtype)

    with _cached_maps(job, network.trunk, views if settings.frozen else [], dtype) as files:

        def view_loss(row: int) -> Tensor:
            scene, view = examples[row]
            if settings.frozen:
                kept = load_file(files[row], str(job.device))
                maps = [kept[str(stride)].permute(0, 3, 1, 2).to(dtype) for stride in network.trunk.strides]
            else:
                view = view.mirrored() if torch.rand(()) < 0.5 else view
                maps = network.trunk(view.pixels().to(job.device), dtype)
            targets = targets_of(scene, view, labels, complete=complete).to(job.device)
            return rcnn_loss(network, network.propose(maps, dtype), targets, dtype)

        def loss(rows: Sequence[int]) -> Tensor:
            if job.device.type == "cuda":
                # The repeatable ROI pooling needs a compiler. The loop restores this.
                torch.use_deterministic_algorithms(False)
            with torch.autocast(job.device.type, enabled=False):  # boxes must stay in float32
                return torch.stack([view_loss(row) for row in rows]).mean()

        # Better proposals are harder ones, so a validation loss would stop the run too early.
        curves = job.fit(network, loss, range(len(views)), [], pretrained)
    weights = compact_weights(network)
    network.load_state_dict(weights)
    validation = [scene for scene in validation if not scene.partly_labelled]
    card = ModelCard(
        kind=KIND,
        architecture=ARCHITECTURE,
        settings=asdict(settings) | {"trunk": network.trunk.digest},
        vocabulary={"labels": labels},
        data={"views": len(views), "unboxed": "background" if complete else "unknown"},
        metrics=_metrics(job, network, labels, validation) if validation else {},
        curves=curves,
        learned_from={
            KIND: parent.learned_from.get(KIND, Seen()) | Seen.of(training + validation, pixels=True)
        },
    )
    return Trained(card, weights)


def targets_of(scene: SceneGraph, view: View, labels: Sequence[str], *, complete: bool) -> Targets:
    boxed = torch.from_numpy(np.isin(labels, scene.objects.labels))
    background = background_weights(boxed, complete=complete, partly_labelled=scene.partly_labelled)
    return view.targets(scene, labels, background)


def boxes_only_related(scenes: Sequence[SceneGraph]) -> bool:
    """Whether nearly every object is in a relation, as when annotators box just what they want to relate."""
    whole = [scene for scene in scenes if not scene.partly_labelled]
    related = sum(len(np.unique(scene.relations.pairs)) for scene in whole)
    return related > _RELATED_SHARE * sum(len(scene.objects) for scene in whole)


def _settings(job: Job) -> RcnnSettings:
    """A model that is fine-tuned keeps its shape."""
    table = dict(job.recipe.network)
    if job.parent:
        before = {
            key: value for key, value in job.parent.card.settings.items() if key not in ("trunk", "unboxed")
        }
        table = before | table | {key: before[key] for key in ("backbone", "pyramid", "stages", "frozen")}
    settings = settings_from(RcnnSettings, table, f"[network] of {job.recipe.name}")
    if (tiling := settings.tiles()).enabled:  # without tiles, too, it must see objects at the size it knows
        side = min(tiling.long_side, LONGEST_SIDE)
        settings = replace(settings, short_side=side, long_side=side)
    return settings


@torch.no_grad()
def _inherit(network: RcnnNetwork, parent: RcnnNetwork) -> None:
    """New classes come after the parent's."""
    ours = network.state_dict()
    for name, tensor in parent.state_dict().items():
        ours[name][: len(tensor)] = tensor


@contextmanager
def _cached_maps(job: Job, trunk: Trunk, views: Sequence[View], dtype: torch.dtype) -> Iterator[list[Path]]:
    """A file for each view. They lie beside the checkpoint, and stay until the run has succeeded."""
    with TemporaryDirectory() as scratch:
        folder = job.checkpoint.with_suffix(".maps") if job.checkpoint else Path(scratch) / "maps"
        folder.mkdir(exist_ok=True)
        if (components := folder / "components").exists():  # another machine may have found other ones
            trunk.load_state_dict(load_file(components))
        elif views:
            _save(trunk.state_dict(), components)
        files = [folder / f"{row}.safetensors" for row in range(len(views))]
        for view, file in zip(tracked(views, "Preparing", "views", show=job.progress), files, strict=True):
            if not file.exists():
                levels = trunk(view.pixels().to(job.device), dtype)
                maps = (level.permute(0, 2, 3, 1).bfloat16() for level in levels)
                _save(dict(zip(map(str, trunk.strides), maps, strict=True)), file)
        yield files
        shutil.rmtree(folder)


def _save(tensors: dict[str, Tensor], file: Path) -> None:
    try:
        save_file(
            {name: tensor.contiguous() for name, tensor in tensors.items()}, file.with_suffix(".partial")
        )
    except SafetensorError as error:
        raise InputError(f"cannot keep the trunk's maps in {file.parent}: {error}") from error
    file.with_suffix(".partial").replace(file)


def _metrics(job: Job, network: RcnnNetwork, labels: list[str], scenes: list[SceneGraph]) -> dict[str, float]:
    settings, tiling = replace(network.settings.for_ingest(), min_score=LEAST_SCORE), network.settings.tiles()
    detector: Detector = RcnnDetector(settings, job.device, network, labels, job.recipe.name)
    detector = TiledDetector(detector, tiling) if tiling.enabled else detector
    found = [
        SceneGraph(scene.image, detector.detect([detector.read(scene.image)])[0].objects)
        for scene in tracked(scenes, "Scoring", "scenes", show=job.progress)
    ]
    return mean_average_precision(scenes, found)
