"""Decides which files still need predictions, in chunks, so that memory stays constant."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from sgplatform.chunks import in_chunks
from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError
from sgplatform.images.decoding import file_digest, probe
from sgplatform.images.finding import Failure
from sgplatform.images.paths import ImagePath
from sgplatform.ingest.choice import Choice
from sgplatform.ingest.report import Tally
from sgplatform.ingest.streams import in_threads
from sgplatform.retry import OutageRetry
from sgplatform.scene import Objects, SceneGraph
from sgplatform.store import Store
from sgplatform.store.write_plan import Outcome, WriteOptions

Hashed = tuple[ImagePath, str]
FILES_A_CHECK = 256


def hash_file(path: ImagePath) -> Hashed | Failure:
    try:
        return path, file_digest(path)
    except InputError as error:
        return Failure.of(path, error)


def hash_files(files: Iterable[ImagePath]) -> Iterator[Hashed | Failure]:
    return in_threads(hash_file, files, workers=min(2 * (os.cpu_count() or 1), 8), ahead=FILES_A_CHECK)


@dataclass
class Planner:
    store: Store
    dataset: str
    split: str | None
    given: Mapping[str, Objects] | None
    choice: Choice
    tally: Tally
    retry: OutageRetry
    under_way: dict[str, list[ImagePath]] = field(default_factory=dict)
    """The files of each content that is to be predicted, until its scene is committed."""
    _digests: dict[ImagePath, str] = field(default_factory=dict)
    _put_off: list[Hashed] = field(default_factory=list)
    _waiting: DiskSet = field(default_factory=DiskSet)
    """Images known only from annotations, whose names fit a file of this run."""

    def unfinished(self, files: Iterable[Hashed]) -> Iterator[ImagePath]:
        """One file of each content to predict, but for those that are put off."""
        for some in in_chunks(files, FILES_A_CHECK):
            yield from self._sort(some, may_put_off=True)

    def put_off(self) -> Iterator[ImagePath]:
        """Copies of what was under way, and files at another image's path.

        That image may have moved to a later path, and would be removed if this file were written first.
        """
        yield from self._sort(self._put_off, may_put_off=False)

    def write(self, scenes: list[SceneGraph]) -> None:
        def noted(outcome: Outcome) -> None:
            self.tally.note(outcome.notes)

        options = WriteOptions(attach=False)
        self.retry(lambda: self.store.write_all(scenes, options=options, on_outcome=noted))

    def attach_annotations(self) -> None:
        """Last of all, as only then is it known whether a name fits one file or several."""
        if self._waiting:
            self.tally.note(self.retry(lambda: list(self.store.attach_files(self._waiting))))

    def committed(self, scenes: list[SceneGraph]) -> None:
        self.tally.committed(scenes)
        for scene in scenes:
            if copies := self.under_way.pop(scene.id, None):
                self._digests.pop(copies[0], None)

    def failed(self, failure: Failure) -> None:
        for copy in self.under_way.pop(self._digests.pop(failure.path, ""), [failure.path]):
            self.tally.fail(replace(failure, path=copy))

    def placed(self, scene: SceneGraph, copies: list[ImagePath]) -> SceneGraph:
        image = replace(scene.image, name=copies[0].name, paths=tuple(str(path.resolve()) for path in copies))
        return replace(scene, image=image, dataset=self.dataset, split=self.split)

    def _sort(self, files: list[Hashed], *, may_put_off: bool) -> list[ImagePath]:
        by_content: dict[str, list[ImagePath]] = {}
        for path, digest in files:
            by_content.setdefault(digest, []).append(path)
        # Before the store is asked, since a commit may end meanwhile.
        busy = {digest for digest in by_content if digest in self.under_way}
        stored = self.retry(lambda: self.store.images(by_content))
        real_paths = {str(path.resolve()): digest for path, digest in files}
        new_paths = {
            path: digest
            for path, digest in real_paths.items()
            if path not in (stored[digest].image.paths if digest in stored else ())
        }
        names = {*real_paths, *(path.name for path, _ in files)}
        for image_id in self.retry(lambda: self.store.waiting_for(self.dataset, names)):
            self._waiting.add(image_id)
        busy.update(new_paths[path] for path in self.retry(lambda: self.store.ids_at(new_paths)))
        moved, listings, unfinished = set(new_paths.values()), [], []
        for digest, copies in by_content.items():
            if may_put_off and digest in busy:
                self._put_off += [(path, digest) for path in copies]
                continue
            known = stored.get(digest)
            if known and (self.split or digest in moved or self.dataset not in known.datasets):
                listings.append(self.placed(SceneGraph(known.image), copies))
            if self.given is not None and digest not in self.given:
                self._leave_without_boxes(digest, copies)
            elif known and known.predicted_by == self.choice.version(
                self.given[digest] if self.given else None
            ):
                self.tally.skip(len(copies))
            else:
                self.under_way[digest], self._digests[copies[0]] = copies, digest
                unfinished.append(copies[0])
        self.write(listings)
        return unfinished

    def _leave_without_boxes(self, digest: str, copies: list[ImagePath]) -> None:
        """The file of boxes may cover only some images, so this one keeps any predictions that it has."""
        for path in copies:
            try:
                probe(path, digest, self.choice.pipeline.profile.images)
                self.tally.leave_without_boxes()
            except InputError as error:
                self.tally.fail(Failure.of(path, error))
