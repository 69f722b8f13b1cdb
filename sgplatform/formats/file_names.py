"""Names each image of an export after its file, relative to one root."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

from sgplatform.images import matching
from sgplatform.images.paths import may_exist
from sgplatform.scene import SceneGraph
from sgplatform.spool import Spool

_Parts = list[str]


class NamedByFile:
    """The scenes again. The one path that each keeps is the file that it is named after, if there is one.

    The root is the folder in which the images' own names are the files, or else the deepest that holds all.
    """

    def __init__(self, scenes: Iterable[SceneGraph]) -> None:
        self._scenes: Spool[SceneGraph] = Spool()
        shared: dict[bool, _Parts] = {}
        name_roots: set[str | None] = set()
        for scene in scenes:
            self._scenes.append(scene := _with_one_path(scene))
            if path := scene.image.uri:
                *folder, _ = _parts(path)
                is_url = "://" in path
                shared[is_url] = list(os.path.commonprefix([shared.get(is_url, folder), folder]))  # noqa: RUF071
                root, name, rest = "/".join(_parts(path)).rpartition(f"/{scene.image.name}")
                name_roots = {root if name and not rest else None, *list(name_roots)[:2]}
        parts = shared.get(False, shared.get(True))
        own = name_roots.pop() if len(name_roots) == 1 else None
        self.root: str | None = None if parts is None else ("/".join(parts) if own is None else own) or "/"

    def __iter__(self) -> Iterator[SceneGraph]:
        start = f"{(self.root or '').rstrip('/')}/"
        for scene in self._scenes:
            name = (
                "/".join(_parts(path)).removeprefix(start) if (path := scene.image.uri) else scene.image.name
            )
            yield scene if name == scene.image.name else replace(scene, image=replace(scene.image, name=name))


def _with_one_path(scene: SceneGraph) -> SceneGraph:
    """Of copies, the one that the name means."""
    paths = [path for path in scene.image.paths if may_exist(path)]
    paths = (matching.best((matching.fit(scene.image.name, path), path) for path in paths) or paths)[:1]
    return (
        scene
        if scene.image.paths == tuple(paths)
        else replace(scene, image=replace(scene.image, paths=tuple(paths)))
    )


def _parts(path: str) -> _Parts:
    return (path if "://" in path else PurePath(path).as_posix()).split("/")
