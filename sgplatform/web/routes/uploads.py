"""Images that are dropped on the page. Their files are kept in the store's folder."""

import tempfile
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Annotated

import anyio
import PIL.Image
from fastapi import APIRouter, HTTPException, Query, Request

from sgplatform.errors import InputError
from sgplatform.images.reading import probe
from sgplatform.names import normalise
from sgplatform.store import Store
from sgplatform.web.ingester import Ingester
from sgplatform.web.routes.search import Listed
from sgplatform.web.routes.shared import OpenStore

router = APIRouter(tags=["images"])

MOST_PIXELS = 80_000_000
_BODY = {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/uploads", openapi_extra={"requestBody": _BODY})
async def upload(
    store: OpenStore,
    request: Request,
    name: Annotated[str, Query(description="The file's name.")] = "upload.jpg",
    dataset: str = "uploads",
) -> Listed:
    """Keep and ingest the image in the body: at most 64 MB and 80 megapixels. The first loads the models."""
    dataset, folder = normalise(dataset), store.folder / "uploads"
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as staging:
        staged = Path(staging, _file_name(name))
        async with await anyio.open_file(staged, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        ingester: Ingester = request.app.state.ingester
        image = await anyio.to_thread.run_sync(
            _ingest, store, ingester, staged, dataset, limiter=ingester.turn
        )
    return Listed(image=image, name=staged.name, dataset=dataset)


def _file_name(name: str) -> str:
    printable = "".join(filter(str.isprintable, PureWindowsPath(name).name)).strip(". ")
    return printable.encode()[-200:].decode(errors="ignore") or "upload"


def _ingest(store: Store, ingester: Ingester, staged: Path, dataset: str) -> str:
    kept = staged
    try:
        image = _identify(staged)
        kept = staged.parents[1] / image / staged.name
        if not kept.exists():
            kept.parent.mkdir(exist_ok=True)
            staged.rename(kept)
        ingester.ingest(kept, dataset)
    except InputError as error:
        raise InputError(str(error).replace(str(kept), kept.name)) from error
    finally:
        if kept != staged and not _is_known(store, image, kept):
            kept.unlink(missing_ok=True)
            with suppress(OSError):
                kept.parent.rmdir()
    return image


def _identify(path: Path) -> str:
    """The size comes from the header alone, since a small file may unpack to a huge picture."""
    too_large = HTTPException(413, f"{path.name} has more than {MOST_PIXELS // 10**6} megapixels")
    try:
        with suppress(OSError, ValueError), PIL.Image.open(path) as picture:  # `probe` names what is wrong
            if picture.width * picture.height > MOST_PIXELS:
                raise too_large
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    return str(probe(path).digest)


def _is_known(store: Store, image: str, path: Path) -> bool:
    stored = store.images([image]).get(image)
    return stored is not None and str(path.resolve()) in stored.image.paths
