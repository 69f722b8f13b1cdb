"""The `[detector]` table of a profile."""

from dataclasses import dataclass

from sgplatform.errors import InputError

STRIDE = 32


@dataclass(frozen=True)
class DetectorSettings:
    model: str = "facebook/detr-resnet-50"
    short_side: int = 672
    long_side: int = 1120
    precision: str = "auto"
    min_score: float = 0.7

    def __post_init__(self) -> None:
        if not STRIDE <= self.short_side <= self.long_side <= 4096:
            raise InputError(f"short_side and long_side must lie between {STRIDE} and 4096, in that order")
        if self.precision not in ("auto", "float32"):
            raise InputError('precision must be "auto" or "float32"')
