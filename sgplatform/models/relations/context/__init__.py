"""The default relation model: box geometry and label meaning, read in the context of the scene."""

from sgplatform.models.relations.context.model import Network

__all__ = ["Network"]
