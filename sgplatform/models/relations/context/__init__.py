"""The default relation model: a graph network on box geometry and label embeddings."""

from sgplatform.models.relations.context.model import Network

__all__ = ["Network"]
