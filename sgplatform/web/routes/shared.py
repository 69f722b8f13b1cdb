"""Parameters and answers that several routes have."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Request
from pydantic import BaseModel, Field

from sgplatform.scene.graph import ID_LENGTH
from sgplatform.store import Store

T = TypeVar("T")

ImageId = Annotated[str, Field(pattern=f"^[0-9a-f]{{{ID_LENGTH}}}$")]
"""The Python API also takes a file for an image. A request must never name one."""


async def _store(request: Request) -> Store:
    return request.app.state.store


OpenStore = Annotated[Store, Depends(_store)]


class Problem(BaseModel):
    detail: str


class Page(BaseModel, Generic[T]):
    items: list[T]
    more: bool = Field(description="Whether another page follows.")


class Paging(BaseModel):
    dataset: str | None = None
    split: str | None = None
    offset: int = Field(0, ge=0, le=1_000_000)
    limit: int = Field(20, ge=1, le=200)

    def page(self, from_offset: Iterable[T]) -> Page[T]:
        items = list(islice(from_offset, self.limit + 1))
        return Page.model_construct(items=items[: self.limit], more=len(items) > self.limit)
