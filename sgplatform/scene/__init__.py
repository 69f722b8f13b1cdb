"""The in-memory scene graph that every reader, model, writer and metric uses."""

from sgplatform.scene.builder import SceneBuilder
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.graph import ImageInfo, SceneGraph
from sgplatform.scene.vectors import ImageVectors

__all__ = ["Attributes", "ImageInfo", "ImageVectors", "Objects", "Relations", "SceneBuilder", "SceneGraph"]
