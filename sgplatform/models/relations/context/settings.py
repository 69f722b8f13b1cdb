"""The `[network]` table of a context recipe."""

from dataclasses import dataclass

from sgplatform.errors import InputError
from sgplatform.text.embeddings import DEFAULT_ENCODER

SHAPE = ("members", "width", "hidden", "message", "layers", "encoder", "encoder_width", "label_gain", "waves")
"""The settings that fine-tuning cannot change."""


@dataclass(frozen=True)
class ContextSettings:
    members: int = 4
    width: int = 96
    """Of an object's state."""
    hidden: int = 256
    """Of the predicate head."""
    message: int = 48
    layers: int = 1
    neighbours: int = 24
    encoder: str = DEFAULT_ENCODER
    encoder_width: int = 384
    dropout: float = 0.3
    label_gain: float = 3.0
    """The length of a label's vector. Short vectors learn slowly, which keeps like labels alike."""
    label_swap: float = 0.05
    """The share of training labels replaced by the blend that they would get if they were new."""
    label_blank: float = 0.1
    """The share hidden altogether, so that geometry alone learns to name a relation."""
    jitter: float = 0.03
    detected: float = 0.3
    """The share of training scenes shown as a detector might find them."""
    mirror: bool = True
    overhead: bool = False
    """Seen from above, so scenes may also be turned."""
    backwards: float = 0.5
    """The weight of a second task: naming each relation from its object's side."""
    soft_labels: float = 0.0
    """How much of each target is the ensemble's own opinion."""
    tail: float = 0.0
    """Probabilities are divided by each predicate's frequency to this power, in favour of rare ones."""
    waves: float = 3.0
    """Each geometric feature also enters as a cosine of this frequency, which sharpens thresholds."""

    def __post_init__(self) -> None:
        if min(self.members, self.width, self.hidden, self.message, self.neighbours) < 1:
            raise InputError("members, width, hidden, message and neighbours must be 1 or more")
        if max(self.dropout, self.label_swap + self.label_blank, self.soft_labels) >= 1:
            raise InputError("dropout, soft_labels, and label_swap plus label_blank must be below 1")
