"""Pretrained models, by hub name or folder: quiet, safetensors only, and without the network once cached."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgplatform.errors import ModelError
from sgplatform.locations import cache_dir

WEIGHTS = "model.safetensors"
_FILES = ("config.json", WEIGHTS)


def model_folder(name: str, files: Sequence[str] = _FILES, optional: Sequence[str] = ()) -> Path:
    """The folder that holds these files of a model, downloading those that are not cached.

    Of the `optional` files, it has some.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        if missing := [file for file in files if not (folder / file).is_file()]:
            raise ModelError(f"cannot load the model {name}: the folder has no {missing[0]}")
        return folder
    cached = _cached(name)
    has = {file for file in (*files, *optional) if cached and (cached / file).is_file()}
    if not (cached and has >= set(files) and (not optional or has & set(optional))):
        cached = _download(name, files, optional)
    if WEIGHTS in files:
        _check_whole((cached / WEIGHTS).resolve(), name)
    return cached


def _cached(name: str) -> Path | None:
    """By the cache's documented layout: the hub's own look-up takes a quarter of a second to import."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    with suppress(OSError, ValueError):
        return repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    return None


def _check_whole(weights: Path, name: str) -> None:
    """Damaged weights would load, and predict nonsense. A file is checked once for each time it changes."""
    state = weights.stat()
    marker = cache_dir("verified") / f"{weights.name}-{state.st_size}-{state.st_ctime_ns}"
    if _is_named_by_hash(weights) and not marker.exists():
        if _sha256(weights) != weights.name:
            raise ModelError(
                f"cannot load the model {name}: {weights} is damaged; delete it to fetch it anew"
            )
        marker.touch()


def _is_named_by_hash(file: Path) -> bool:
    return file.parent.name == "blobs" and len(file.name) == 64


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def weights_digest(folder: Path) -> str:
    """A short hash of the weights, which is the same for a hub model and a copy of it."""
    weights = (folder / WEIGHTS).resolve()
    return (weights.name if _is_named_by_hash(weights) else _sha256(weights))[:8]


def load_pretrained(loader: Any, name: str, files: Sequence[str] = (), **options: Any) -> Any:
    """`loader.from_pretrained` of transformers. `files` are those it needs besides config and weights."""
    from transformers import PreTrainedModel
    from transformers.utils import logging as reporting

    folder = model_folder(name, (*_FILES, *files))
    if issubclass(loader, PreTrainedModel) or loader.__name__.startswith("AutoModel"):
        options["use_safetensors"] = True
    had_bars = reporting.is_progress_bar_enabled()
    reporting.disable_progress_bar()
    try:
        with loading(name), _silenced("transformers"):
            return loader.from_pretrained(folder, local_files_only=True, trust_remote_code=False, **options)
    finally:
        if had_bars:
            reporting.enable_progress_bar()


def model_config(name: str) -> dict[str, Any]:
    with loading(name):
        return dict(json.loads((model_folder(name) / "config.json").read_bytes()))


def load_timm(name: str, **options: Any) -> Any:
    """A timm model with its weights, in eval mode."""
    import timm
    import torch

    # Building it draws random numbers, and a run must not depend on what was cached.
    with loading(name), torch.random.fork_rng(devices=[]):
        weights = {"file": str(model_folder(name) / WEIGHTS)}
        architecture = model_config(name)["architecture"]
        return timm.create_model(
            architecture, pretrained=True, pretrained_cfg_overlay=weights, **options
        ).eval()


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Turn whatever a library raises on a missing or damaged model into one line."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        cause = (
            f"{error} is missing" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        )
        raise ModelError(f"cannot load the model {name}: {cause}") from error


def _download(name: str, files: Sequence[str], optional: Sequence[str]) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    with loading(name), _silenced("huggingface_hub"):
        try:
            # One request without retries: with no network, a download takes half a minute to give up.
            hub.get_hf_file_metadata(hub.hf_hub_url(name, files[0]))
            present = sorted(set(optional) & set(hub.list_repo_files(name))) if optional else []
            paths = [hub.hf_hub_download(name, file) for file in (*present, *files)]
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise OSError("it is neither a folder nor a model open to you on the Hugging Face hub") from error
        except errors.RemoteEntryNotFoundError as error:
            raise OSError(f"it must have the files {', '.join(files)}") from error
        except Exception as error:
            raise OSError(
                f"it is not cached, and cannot be fetched from the Hugging Face hub: {error}"
            ) from error
    return Path(paths[0]).parent


@contextmanager
def _silenced(library: str) -> Iterator[None]:
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
