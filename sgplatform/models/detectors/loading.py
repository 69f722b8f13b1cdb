"""Chooses the detector that settings describe."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from sgplatform.backbones.detr import DETR, is_resnet_detr
from sgplatform.backbones.device import pick_device
from sgplatform.errors import ModelError, NotFoundError
from sgplatform.hub.download import model_config
from sgplatform.models.detectors.backbone_detector import BackboneDetector
from sgplatform.models.detectors.base import KIND, Detector
from sgplatform.models.detectors.function import REFERENCE, Function, FunctionDetector, function_named
from sgplatform.models.detectors.relabelled import Relabelled
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.transformers_detector import TransformersDetector
from sgplatform.modelzoo.folder import read_card
from sgplatform.modelzoo.lookup import FoundModel, find_model
from sgplatform.modelzoo.versions import ModelStore

DetectorLike = str | Path | Function | Detector | None
_OWN_NUMBERS = ("short_side", "long_side", "min_score")


def load_detector(
    settings: DetectorSettings, device: str | torch.device | None = None, store: ModelStore | None = None
) -> Detector:
    """`settings.model` is a trained model's name or folder, a transformers model's, or `module:function`."""
    if reference := REFERENCE.fullmatch(settings.model):
        return _labelled(FunctionDetector(settings, function_named(reference)), settings)
    if found := trained_detector(settings.model, store):
        return _labelled(_of_folder(settings, pick_device(device), found), settings)
    return _labelled(
        _pretrained(replace(settings, model=settings.model or DETR), pick_device(device)), settings
    )


def chosen_detector(
    settings: DetectorSettings,
    detector: DetectorLike = None,
    classes: Sequence[str] = (),
    device: str | torch.device | None = None,
    store: ModelStore | None = None,
) -> Detector:
    """A user's choice in place of a profile's. Sizes and scores that were set for another model are left."""
    if classes:
        settings = replace(
            settings, classes=classes.split(",") if isinstance(classes, str) else list(classes)
        )
    if detector is not None and settings.model not in ("", str(detector)):
        settings = replace(settings, **{name: getattr(DetectorSettings, name) for name in _OWN_NUMBERS})
    if isinstance(detector, Detector):
        return _labelled(detector, settings)
    if callable(detector):
        return _labelled(FunctionDetector(settings, detector), settings)
    return load_detector(replace(settings, model=str(detector or settings.model)), device, store)


def trained_detector(model: str, store: ModelStore | None = None) -> FoundModel | None:
    """The bundled, stored or saved model that `model` names, unless it is one of transformers."""
    with suppress(NotFoundError):
        return find_model(store, model or None, kind=KIND)
    return None


def _pretrained(settings: DetectorSettings, device: torch.device) -> Detector:
    if is_resnet_detr(settings.model):
        return BackboneDetector(settings, device)
    from sgplatform.models.detectors.zero_shot import ZERO_SHOT

    return ZERO_SHOT.get(model_config(settings.model).get("model_type", ""), TransformersDetector)(
        settings, device
    )


def _of_folder(settings: DetectorSettings, device: torch.device, found: FoundModel) -> Detector:
    card = read_card(found.folder)
    if card.kind != KIND:
        raise ModelError(f"{found.name} is a model of {card.kind}, not a detector")
    settings = settings.filled(
        **{name: card.settings[name] for name in _OWN_NUMBERS if name in card.settings}
    )
    if card.architecture == "rcnn":
        from sgplatform.models.detectors.rcnn import RcnnDetector

        return RcnnDetector.of_folder(settings, device, found.folder, found.name)
    if card.architecture != "dense":
        raise ModelError(f"{found.name} has the architecture {card.architecture!r}, which this version lacks")
    from sgplatform.models.detectors.dense import DenseDetector

    return DenseDetector(settings, device, found.folder, found.name)


def _labelled(detector: Detector, settings: DetectorSettings) -> Detector:
    only = () if set(settings.classes) == set(detector.labels) else settings.classes
    return Relabelled(detector, settings.rename, only) if only or settings.rename else detector
