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
    """The norm of label embeddings. A small norm slows learning, so similar labels stay close."""
    label_swap: float = 0.05
    """The fraction of training labels that are encoded as if they were unknown."""
    label_blank: float = 0.1
    """Label dropout: the fraction masked, so that the model also learns from geometry alone."""
    jitter: float = 0.03
    detected: float = 0.3
    """The fraction of training scenes with simulated detector errors."""
    mirror: bool = True
    overhead: bool = False
    """Overhead imagery: also flip vertically and transpose."""
    backwards: float = 0.5
    """The weight of an auxiliary loss: predicting each predicate from the reversed pair."""
    soft_labels: float = 0.0
    """Self-distillation: the weight of the ensemble's own prediction in each target."""
    tail: float = 0.0
    """Logit adjustment: probabilities are divided by the predicate's frequency to this power."""
    waves: float = 3.0
    """Each geometric feature also enters as a cosine of this frequency, which sharpens thresholds."""

    def __post_init__(self) -> None:
        if min(self.members, self.width, self.hidden, self.message, self.neighbours) < 1:
            raise InputError("members, width, hidden, message and neighbours must be 1 or more")
        if max(self.dropout, self.label_swap + self.label_blank, self.soft_labels) >= 1:
            raise InputError("dropout, soft_labels, and label_swap plus label_blank must be below 1")
