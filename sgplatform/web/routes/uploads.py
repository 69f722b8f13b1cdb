"""Images that are dropped on the page. Their files are kept in the store's folder."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Annotated

import anyio
from fastapi import APIRouter, Query, Request

from sgplatform.errors import InputError
from sgplatform.images.decoding import ImageSettings, file_of, probe
from sgplatform.names import check_name, normalise
from sgplatform.scene import ImageInfo, SceneGraph
from sgplatform.store import Store
from sgplatform.store.uploads import FOLDER
from sgplatform.web.ingester import Ingester
from sgplatform.web.routes.search import Listed
from sgplatform.web.routes.shared import OpenStore

router = APIRouter(tags=["images"])

_LIMITS = ImageSettings(max_megapixels=80)
_BODY = {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/uploads", openapi_extra={"requestBody": _BODY})
async def upload(
    store: OpenStore,
    request: Request,
    name: Annotated[str, Query(description="The file's name.")] = "upload.jpg",
    dataset: str = "uploads",
) -> Listed:
    """Keep and ingest the image in the body: at most 64 MB and 80 megapixels. The first loads the models.

    A picture that is stored already only joins the dataset, and keeps its predictions.
    """
    dataset, folder = normalise(dataset), store.folder / FOLDER
    check_name(dataset)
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
        image = str(probe(staged, settings=_LIMITS).digest)
        record = store.record(image) if store.images([image]) else None
        if not (record and _has_file(record.image)):
            kept = staged.parents[1] / image / staged.name
            kept.parent.mkdir(exist_ok=True)
            staged.replace(kept)
        if record and record.predictions:  # they may be another profile's, such as an aerial scene's
            paths = record.image.paths if kept == staged else (str(kept.resolve()),)
            store.write([SceneGraph(replace(record.image, name=staged.name, paths=paths), dataset=dataset)])
        else:
            ingester.ingest(file_of(record.image) if record and kept == staged else kept, dataset)
        return image
    except Exception as error:
        # Only after a failure: a cluster's reader may not see the other process's commit yet.
        if kept != staged and not _is_known(store, image, kept):
            kept.unlink(missing_ok=True)
            with suppress(OSError):
                kept.parent.rmdir()
        if not isinstance(error, InputError):
            raise
        message = str(error).replace(str(kept), kept.name)
        raise InputError(message.partition("; raise max_megapixels")[0]) from error  # no profile lifts ours


def _has_file(image: ImageInfo) -> bool:
    try:
        return bool(file_of(image))
    except InputError:
        return False


def _is_known(store: Store, image: str, path: Path) -> bool:
    stored = store.images([image]).get(image)
    return stored is not None and str(path.resolve()) in stored.image.paths
