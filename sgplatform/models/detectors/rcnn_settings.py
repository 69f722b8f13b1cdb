"""The `[network]` table of an R-CNN recipe."""

from dataclasses import dataclass, field
from typing import Any

from sgplatform.errors import InputError
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.modelzoo.settings import settings_from


@dataclass(frozen=True)
class Sizes:
    finest_stride: int
    channels: int
    pooled: int
    """The side of the grid that a region is pooled to."""
    sampling: int
    hidden: int
    proposals: int
    regions: int
    """Sampled for each stage's loss, on one picture."""


PUBLISHED = Sizes(
    finest_stride=4, channels=256, pooled=7, sampling=2, hidden=1024, proposals=1000, regions=512
)
LIGHT = Sizes(finest_stride=8, channels=96, pooled=5, sampling=1, hidden=256, proposals=400, regions=256)


@dataclass(frozen=True)
class RcnnSettings:
    backbone: str = "timm/resnet50.a1_in1k"
    pyramid: bool = True
    """Without one, regions come from the map of stride 16."""
    stages: int = 1
    """1 is Faster R-CNN, and 3 is Cascade R-CNN."""
    frozen: bool = True
    """Light heads on the cached maps of a frozen trunk, in place of the published sizes trained whole."""
    short_side: int = 608
    long_side: int = 1024
    tiling: dict[str, Any] = field(default_factory=dict)
    """As `[tiling]` in a profile."""
    unboxed: str = "auto"
    """What lies outside the boxes: "background", or "unknown" where only related objects are boxed."""
    min_score: float = 0.3

    def __post_init__(self) -> None:
        if self.stages not in (1, 2, 3) or self.min_score > 1:
            raise InputError("stages must be 1, 2 or 3, and min_score at most 1")
        if self.unboxed not in ("auto", "background", "unknown"):
            raise InputError('unboxed must be "auto", "background" or "unknown"')
        if not isinstance(self.tiling, dict):
            raise InputError("tiling must be a table, as in {enabled = true}")
        self.tiles(), self.for_ingest()

    @property
    def sizes(self) -> Sizes:
        return LIGHT if self.frozen else PUBLISHED

    def tiles(self) -> TilingSettings:
        return settings_from(TilingSettings, {"enabled": bool(self.tiling)} | self.tiling, "tiling")

    def for_ingest(self) -> DetectorSettings:
        return DetectorSettings(short_side=self.short_side, long_side=self.long_side).filled(
            min_score=self.min_score
        )
