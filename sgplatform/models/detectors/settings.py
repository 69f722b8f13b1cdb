"""The `[detector]` table of a profile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from sgplatform.errors import InputError
from sgplatform.names import normalise

STRIDE = 32
LONGEST_SIDE = 4096
OWN_SIDE, OWN_SCORE = 0, -1.0
"""Stand for a number that was not given. Loading a detector fills in its own."""


@dataclass(frozen=True)
class DetectorSettings:
    model: str = ""
    """Empty for the store's default, or else the bundled detector."""
    short_side: int = OWN_SIDE
    long_side: int = OWN_SIDE
    precision: str = "auto"
    min_score: float = OWN_SCORE
    classes: Sequence[str] = ()
    """What a zero-shot detector looks for. Any other keeps only these of its labels."""
    rename: Mapping[str, str] = field(default_factory=dict)
    cuda_graphs: bool = False

    def __post_init__(self) -> None:
        sides = [side for side in (self.short_side, self.long_side) if side != OWN_SIDE]
        if (bounded := [STRIDE, *sides, LONGEST_SIDE]) != sorted(bounded):
            raise InputError(
                f"short_side and long_side must lie between {STRIDE} and {LONGEST_SIDE}, in that order"
            )
        if self.precision not in ("auto", "half", "float32"):
            raise InputError('precision must be "auto", "half" or "float32"')
        if not (isinstance(self.classes, list | tuple) and _all_text(self.classes)):
            raise InputError(f'classes must be a list of names, as in ["cat", "dog"], not {self.classes!r}')
        if not (isinstance(self.rename, Mapping) and _all_text([*self.rename, *self.rename.values()])):
            raise InputError(f'rename must be a table, as in {{man = "person"}}, not {self.rename!r}')
        renamed = {normalise(old): normalise(new) for old, new in self.rename.items()}
        object.__setattr__(self, "classes", tuple(dict.fromkeys(map(normalise, self.classes))))
        object.__setattr__(self, "rename", renamed)

    def filled(self, short_side: int = 672, long_side: int = 1120, min_score: float = 0.7) -> Self:
        """With a detector's defaults where no value was given. The arguments' defaults are DETR's."""
        short = self.short_side or min(short_side, self.long_side or LONGEST_SIDE)
        return replace(
            self,
            short_side=short,
            long_side=self.long_side or max(long_side, short),
            min_score=min_score if self.min_score == OWN_SCORE else self.min_score,
        )

    def size_in_cells(self, width: int, height: int) -> tuple[int, int]:
        """Sides are rounded to multiples of the stride, so that few sizes occur and nothing is padded."""
        short, long = sorted((width, height))
        scale = min(self.short_side / short, self.long_side / long) / STRIDE
        return max(round(width * scale), 1) * STRIDE, max(round(height * scale), 1) * STRIDE


def _all_text(values: Sequence[object]) -> bool:
    return all(isinstance(value, str) for value in values)
