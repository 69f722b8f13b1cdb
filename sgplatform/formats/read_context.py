"""What every reader shares: the user's choices, the report, and the validation of each scene."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from sgplatform.credentials import without_credentials
from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError
from sgplatform.formats.image_folder import ImageFolder
from sgplatform.formats.label_map import LabelMap
from sgplatform.formats.pixels import Placed, with_pixels
from sgplatform.formats.record_builder import RecordBuilder, whole_number
from sgplatform.formats.report import Action, ImportReport
from sgplatform.names import DEFAULT_DATASET, HUMAN, SPLIT_SPELLINGS, held_out_word, normalise_split
from sgplatform.scene import ImageInfo, ImageVectors, SceneGraph
from sgplatform.scene.graph import CAPTURE_FIELDS, ID_LENGTH
from sgplatform.scene.limits import check_limits

IMAGE_FLAGS = ("nominal_size", "pixel_boxes", "raw_boxes")
_MOST_MALFORMED_AT_START = 50


class FileError(InputError):
    """The fault lies with the whole file, not with the record in hand."""


@dataclass
class ReadContext:
    """One pass over one annotation file. `strict` turns whatever would be left out into an error."""

    format: str
    path: Path
    dataset: str | None
    split: str | None
    images: ImageFolder | None
    given_source: str | None
    label_map: LabelMap
    report: ImportReport
    strict: bool
    holds_predictions: bool = False
    renamed: set[str] = field(default_factory=set)
    _fitted: bool = False
    _malformed: list[str] = field(default_factory=list)
    _seen: DiskSet = field(default_factory=DiskSet)

    @property
    def source(self) -> str:
        """That of rows which name none."""
        return self.given_source or (self.file_source if self.holds_predictions else HUMAN)

    @property
    def file_source(self) -> str:
        return f"file:{self.path.name}"

    def uses(self, path: Path) -> Path:
        if str(path) not in self.report.files:
            self.report.files.append(str(path))
        return path

    def place(self, record: str, path: Path | None = None) -> str:
        return f"{(path or self.path).name}, {without_credentials(record)[:200]}"

    def note(self, action: Action, cause: str, place: str, detail: str = "") -> None:
        record = f"{place}: {detail}" if detail else place
        record = without_credentials(record)
        if self.strict and action == "left out":
            raise FileError(f"{record} ({cause})")
        self.report.add_finding(action, cause, record)

    @contextmanager
    def record(self, place: str) -> Iterator[None]:
        """Leave out, whole, a record that does not have the format's shape."""
        try:
            yield
        except FileError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            self.note("left out", "malformed record", place, _explained(error))
            if not self._fitted:
                self._malformed.append(f"{place}: {_explained(error)}")
                self.check_format(_MOST_MALFORMED_AT_START)
        else:
            self._fitted = True

    @contextmanager
    def whole_file(self, path: Path, content: str) -> Iterator[None]:
        """For vocabularies and indexes, without which no record can be trusted."""
        self.uses(path)
        try:
            yield
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise FileError(f"{path}: expected {content}: {_explained(error)}") from error

    def check_format(self, malformed: int = 1) -> None:
        """Refuse a file of which that many records were tried before any fitted."""
        if not self._seen and len(self._malformed) >= malformed:
            raise FileError(f"{self.path}: no record fits the {self.format} format ({self._malformed[0]})")

    def scenes(self, drafts: Iterable[RecordBuilder]) -> Iterator[SceneGraph]:
        placed = self._finished(drafts)
        for place, scene in with_pixels(placed, self.images, self) if self.images else placed:
            if scene.image.pixel_boxes and len(scene.objects):
                self.note(
                    "noted", "no image size is given, so the extent of the boxes stands in for it", place
                )
            self.report.add_scene(scene)
            yield scene
        for name in sorted(set().union(*self.label_map.renames.values()) - self.renamed):
            self.note("noted", "label map entry that matched nothing", self.label_map.origin, name)

    def _finished(self, drafts: Iterable[RecordBuilder]) -> Iterator[Placed]:
        for draft in drafts:
            scene = None
            with self.record(draft.place):
                scene = self._finish(draft)
            if scene:
                yield draft.place, scene
        self.check_format()

    def _finish(self, draft: RecordBuilder) -> SceneGraph | None:
        fields, image = draft.fields, _image_of(draft)
        dataset = self.dataset or fields.get("dataset") or DEFAULT_DATASET
        scene = draft.builder.build(image, dataset=dataset, split=self._split_of(draft))
        sources = {*scene.objects.sources, *scene.relations.sources, *scene.attributes.sources}
        # In a file of predictions, a bare record says that the model found nothing.
        sources = sources or ({draft.source} if draft.lists_labels else {draft.source} - {HUMAN})
        if "annotated" in fields:
            annotated, predicted_by = _flag(fields, "annotated"), fields.get("predicted_by")
        else:
            annotated = HUMAN in sources and not _flag(fields, "partly_labelled")
            predicted_by = "+".join(sorted(sources - {HUMAN})) or None
        if not isinstance(predicted_by, str | None):
            raise InputError(f"predicted_by is {predicted_by!r}, not text")
        scene = replace(
            scene,
            annotated=annotated,
            predicted_by=predicted_by,
            corrections=draft.corrections(),
            uncorrected=draft.uncorrected.builder.build(image) if draft.uncorrected else None,
            split_from_file=not (self.split or _flag(fields, "split_set")),
            vectors=ImageVectors.of_record(fields["vectors"]) if fields.get("vectors") else None,
        )
        check_limits(scene)

        name = unicodedata.normalize("NFC", image.name)
        if name != image.name and self.images and self.images.has_both(name, image.name):
            name = image.name
        identity = repr((scene.dataset, name, image.digest))
        if identity in self._seen:
            draft.note("left out", "second record of one image", draft.name)
            return None
        if not image.nominal_size:
            draft.check_extent(image.width, image.height)
        self._seen.add(identity)
        return scene

    def _split_of(self, draft: RecordBuilder) -> str | None:
        own = draft.fields.get("split")
        if self.split and own and normalise_split(own) != normalise_split(self.split):
            draft.note("noted", "the given split replaced the file's own", own)
        # The name of a file of predictions must not move human labels to another split.
        if self.split or "split" in draft.fields or draft.source != HUMAN:
            return self.split or own
        return self._split_in_name

    @cached_property
    def _split_in_name(self) -> str | None:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.path.stem)
        if self.path.name.lstrip("_").startswith("annotations."):  # as in valid/_annotations.coco.json
            words.append(self.path.absolute().parent.name)
        splits = sorted({SPLIT_SPELLINGS.get(word.lower(), "") for word in words} - {""})
        if len(splits) > 1:
            raise FileError(f"{self.path}: its name says both {' and '.join(splits)}; give the split")
        return splits[0] if splits else held_out_word(" ".join(words).lower())


def image_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """What `RecordBuilder` takes from another format's image record, whose other keys may mean anything."""
    fields = {key: record[key] for key in ("width", "height", *IMAGE_FLAGS) if key in record}
    if isinstance(record.get("split", 0), str | None):
        fields["split"] = record["split"]
    if record.get("unlabelled") is True:
        fields["annotated"] = False
    if record.get("partly_labelled") is True:
        fields["partly_labelled"] = True
    return fields | {
        "digest": record.get("image_digest"),
        "corrections": record.get("label_corrections"),
        "source": record.get("label_source"),
    }


def _image_of(draft: RecordBuilder) -> ImageInfo:
    fields = draft.fields
    flags: dict[str, Any] = {flag: _flag(fields, flag) for flag in IMAGE_FLAGS}
    if fields.get("width") is None and fields.get("height") is None:
        width, height = map(math.ceil, draft.extent)
        flags |= {"nominal_size": True, "pixel_boxes": True}
    else:
        width, height = whole_number(fields["width"]), whole_number(fields["height"])
    digest, paths, orientation = fields.get("digest"), fields.get("paths", []), fields.get("orientation", 1)
    if digest is not None and not re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", digest):
        raise InputError(f"the digest {digest!r} is not {ID_LENGTH} hex digits")
    if not (isinstance(paths, list) and all(isinstance(path, str) for path in paths)):
        raise InputError(f"paths is {paths!r}, not a list of paths")
    if orientation not in range(1, 9):
        raise InputError(f"the orientation {orientation!r} is not between 1 and 8")
    capture: dict[str, Any] = {name: fields.get(name) for name in CAPTURE_FIELDS}
    return ImageInfo(
        draft.name,
        width,
        height,
        digest,
        tuple(map(without_credentials, paths)),
        int(orientation),
        **flags,
        **capture,
    )


def _flag(fields: Mapping[str, Any], name: str) -> bool:
    if not isinstance(value := fields.get(name, False), bool):
        raise InputError(f"{name} is {value!r}, not true or false")
    return value


def _explained(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
