"""The interface between a relation architecture and the shared training loop."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from sgplatform.errors import InputError
from sgplatform.models.relations.base import RelationModel
from sgplatform.modelzoo.folder import Seen
from sgplatform.priors.statistics import Statistics
from sgplatform.scene import SceneGraph
from sgplatform.scene.geometry import Ints


@dataclass(frozen=True)
class ModelVocabulary:
    labels: Sequence[str]
    predicates: Sequence[str]
    attributes: Sequence[str] = field(default_factory=list)


class RelationNetwork(nn.Module, RelationModel):
    """Architecture NAME is the subclass called `Network` in the module `sgplatform.models.relations.NAME`.

    Its state dict is what gets saved, so it keeps a frozen backbone out of that.
    """

    Settings: ClassVar[type[Any]]
    """A dataclass with a default for each field. A recipe's `[network]` table fills it."""
    LEARNS_FROM_VERDICTS: ClassVar[bool] = True
    """Through `logits`. Otherwise `example` is given the accepted relations of a corrected scene."""

    def __init__(self, settings: Any, vocabulary: ModelVocabulary, statistics: Statistics) -> None:
        """`statistics` are those of the training scenes, without the validation scenes."""
        super().__init__()
        self.settings, self.vocabulary, self.statistics = settings, vocabulary, statistics
        self.predicates = tuple(vocabulary.predicates)
        self.version = "untrained"

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def prepare(self, scenes: Sequence[SceneGraph]) -> None:
        """Fill buffers from the training scenes. Called once before training, and never on loading."""

    @abstractmethod
    def example(self, scene: SceneGraph) -> Any:
        """Preprocess a scene with at least one relation for `loss`, once. None skips the scene."""

    @abstractmethod
    def loss(self, examples: Sequence[Any]) -> Tensor:
        """The mean loss of a batch. In eval mode it is the validation loss, which stops training early."""

    def logits(self, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> tuple[Tensor, Tensor]:
        """Predicate logits (P, K) and salience logits (P,), with gradients. For training on corrections."""
        raise InputError("this architecture cannot learn from corrected scenes")

    def learned_from(self, scenes: Sequence[SceneGraph]) -> dict[str, Seen]:
        """The images that each component is trained on, given these scenes."""
        return {"core": Seen.of(scenes)}

    def inherit(self, parent: "RelationNetwork") -> None:
        """Copy the weights of a model whose vocabularies are prefixes of ours. Called after `prepare`."""
        inherited = parent.state_dict()
        for name, mine in self.state_dict().items():
            if name in inherited:
                shared = tuple(map(slice, map(min, mine.shape, inherited[name].shape)))
                mine[shared] = inherited[name][shared]
