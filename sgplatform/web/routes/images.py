"""Pictures, by the id that the store knows them under. No request names a file."""

import io
from functools import lru_cache
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from sgplatform.drawing.canvas import picture_of
from sgplatform.errors import NotFoundError
from sgplatform.scene import ImageInfo
from sgplatform.store.record_reader import StoredImage
from sgplatform.web.routes.shared import ImageId, OpenStore

router = APIRouter(tags=["images"])

_LONG_SIDES = {"small": 480, "medium": 1600, "full": 8192}


class Image(BaseModel):
    id: str
    name: str
    width: int
    height: int
    has_file: bool = Field(description="False for an image that is known only from annotations.")
    datasets: list[str]

    @classmethod
    def of(cls, image_id: str, stored: StoredImage) -> Self:
        info = stored.image
        size = {"width": info.width, "height": info.height}
        return cls(
            id=image_id, name=info.name, has_file=bool(info.paths), datasets=sorted(stored.datasets), **size
        )


@router.get("/images")
def describe_images(
    store: OpenStore, ids: Annotated[list[ImageId], Query(alias="id", max_length=200)]
) -> list[Image]:
    """Those of the images that are stored."""
    stored = store.images(ids)
    return [Image.of(one, stored[one]) for one in dict.fromkeys(ids) if one in stored]


@router.get("/images/{image}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def picture(store: OpenStore, image: ImageId, size: Literal["small", "medium", "full"] = "full") -> Response:
    """The upright picture as a JPEG without metadata, at most 480, 1,600 or 8,192 pixels long."""
    stored = store.images([image]).get(image)
    if not stored:
        raise NotFoundError(f"no image {image} in the store")
    content = (_remembered if size == "small" else _encoded)(stored.image, _LONG_SIDES[size])
    # The id is the hash of the file, so the answer never changes.
    return Response(content, media_type="image/jpeg", headers={"cache-control": "private, max-age=86400"})


def _encoded(image: ImageInfo, long_side: int) -> bytes:
    if (pixels := picture_of(image, long_side)) is None:
        raise NotFoundError(f"the file of {image.name} is missing or has changed; ingest or import it again")
    output = io.BytesIO()
    pixels.info.clear()
    pixels.save(output, "JPEG", quality=88)
    return output.getvalue()


_remembered = lru_cache(maxsize=1000)(_encoded)
