"""One scene, its corrections, and the queue of scenes to review."""

import math
from dataclasses import make_dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from sgplatform import corrections
from sgplatform.store import Store
from sgplatform.web.routes.images import Image
from sgplatform.web.routes.search import Listed
from sgplatform.web.routes.shared import ImageId, OpenStore, Page, Paging

router = APIRouter(tags=["scenes"])

Box = tuple[float, float, float, float]
_ACTIONS = {
    "accept": corrections.Accept,
    "reject": corrections.Reject,
    "rename": corrections.Rename,
    "move": corrections.Move,
    "add_object": corrections.AddObject,
    "add_relation": corrections.AddRelation,
    "add_attribute": corrections.AddAttribute,
    "withdraw": corrections.Withdraw,
    "mark_reviewed": corrections.MarkReviewed,
}

if TYPE_CHECKING:
    Edit = corrections.Edit
else:
    # The edits of the Python API, each with one more field that tells them apart in JSON.
    _TAGGED = tuple(
        make_dataclass(edit.__name__, [("action", Literal[action])], bases=(edit,), frozen=True, kw_only=True)
        for action, edit in _ACTIONS.items()
    )
    Edit = Annotated[Union[_TAGGED], Field(discriminator="action")]  # noqa: UP007


class Row(BaseModel):
    score: float
    source: str = Field(description="`human`, or the model version.")


class Object(Row):
    label: str
    box: Box = Field(description="x1, y1, x2, y2 in pixels of the upright picture.")


class Relation(Row):
    subject: int
    predicate: str
    object: int
    salience: float | None


class Attribute(Row):
    owner: int
    name: str


class Rejection(BaseModel):
    kind: Literal["object", "relation", "attribute"]
    label: str
    box: Box
    name: str | None
    object_label: str | None
    object_box: Box | None


class Scene(BaseModel):
    """Relations, attributes and edits refer to rows by their place in these lists, at this revision."""

    image: Image
    dataset: str
    split: str | None
    revision: str
    undo_steps: int
    reviewed: bool
    objects: list[Object]
    relations: list[Relation]
    attributes: list[Attribute]
    rejections: list[Rejection]


class Revision(BaseModel):
    revision: str = Field(
        description="Of the scene as it was read. If it has changed since, the status is 409."
    )
    dataset: str | None = None


class Correction(Revision):
    edits: list[Edit] = Field(min_length=1)


class Queued(Listed):
    doubt: float


@router.get("/scenes/{image}")
def scene(store: OpenStore, image: ImageId, dataset: str | None = None) -> Scene:
    """Each thing, relation and attribute once. Where both describe it, the human label is the one given."""
    return _scene(store, corrections.open_review(store, image, dataset))


@router.post("/scenes/{image}/corrections")
def correct(store: OpenStore, image: ImageId, body: Correction) -> Scene:
    """Store the edits as human labels, all or none, as one step of undo."""
    review = corrections.correct(store, image, body.edits, revision=body.revision, dataset=body.dataset)
    return _scene(store, review)


@router.post("/scenes/{image}/undo")
def undo(store: OpenStore, image: ImageId, body: Revision) -> Scene:
    """Take the scene's last correction back."""
    return _scene(store, corrections.undo(store, image, revision=body.revision, dataset=body.dataset))


@router.get("/review", response_model=Page[Queued])
def review_queue(store: OpenStore, query: Annotated[Paging, Query()]) -> Any:
    """The scenes that nobody has reviewed, those that the model is least sure of first."""
    rows = corrections.review_queue(
        store, query.dataset, split=query.split, limit=query.limit + 1, offset=query.offset
    )
    return query.page(Queued(**row) for row in rows)


def _scene(store: Store, review: corrections.Review) -> Scene:
    graph = review.scene
    objects, relations, attributes = graph.objects, graph.relations, graph.attributes
    image = Image.of(graph.id, store.images([graph.id])[graph.id])
    return Scene(
        image=image.model_copy(update={"name": graph.image.name}),
        dataset=graph.dataset,
        split=graph.split,
        revision=review.revision,
        undo_steps=review.undo_steps,
        reviewed=review.reviewed,
        objects=_rows(objects, label=objects.labels, box=objects.boxes.tolist()),
        relations=_rows(
            relations,
            subject=relations.subjects.tolist(),
            predicate=relations.predicates,
            object=relations.objects.tolist(),
            salience=[None if math.isnan(value) else value for value in relations.salience.tolist()],
        ),
        attributes=_rows(attributes, owner=attributes.owners.tolist(), name=attributes.names),
        rejections=[Rejection(**one._asdict()) for one in review.rejections],
    )


def _rows(table: Any, **columns: Any) -> list[Any]:
    columns |= {"score": table.scores.tolist(), "source": table.sources}
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
