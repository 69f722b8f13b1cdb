"""Pretrained models, by hub name or folder: quiet, safetensors only, and without the network once cached."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sgplatform.errors import ModelError, first_line
from sgplatform.hub import cache
from sgplatform.hub.pins import PINS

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
    pin = PINS.get(name)
    for folder in cache.snapshots(name, pin.revision if pin else None):
        has = {file for file in (*files, *optional) if (folder / file).is_file()}
        if has >= set(files) and (not optional or has & set(optional)) and _is_usable(folder, name, files):
            return folder
    folder = _download(name, files, optional)
    if not _is_usable(folder, name, files):
        raise ModelError(
            f"cannot load the model {name}: {folder / WEIGHTS} does not hold the weights of revision "
            f"{PINS[name].revision}; delete it, and fetch it from a hub that serves that revision"
        )
    return folder


def _is_usable(snapshot: Path, name: str, files: Sequence[str]) -> bool:
    """A pinned model must have the pinned tensors, in whatever revision. Raises if the file is damaged."""
    if WEIGHTS not in files:
        return True
    weights, pin = snapshot / WEIGHTS, PINS.get(name)
    cache.check_whole(weights, name)
    if not pin or cache.published_hash(weights) == pin.file_hash:
        return True
    with loading(name):
        return cache.has_hash(weights, cache.tensors_hash, pin.tensors_hash)


def portable_name(name: str) -> str:
    """A hub name as it is, and a folder as an absolute path, for a card that is read from elsewhere."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if folder.is_dir() else name


def weights_digest(name: str) -> str:
    """A short hash of the weights' file, which is the same for a hub model and a copy of it.

    A pinned model keeps its digest when the hub has the same tensors in another file.
    """
    weights = model_folder(name) / WEIGHTS
    if Path(name).expanduser().is_dir():
        return cache.file_hash(weights)[:8]
    known = PINS[name].file_hash if name in PINS else cache.published_hash(weights)
    return (known or cache.file_hash(weights))[:8]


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


def load_detection_model(loader: Any, name: str) -> Any:
    """In float32. Raises where transformers would leave some weights random."""
    import torch

    network, report = load_pretrained(loader, name, dtype=torch.float32, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise ModelError(f"{name} is not a trained detector: its weights lack {missing[0]}")
    return network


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
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise ModelError(f"cannot load the model {name}: {cause}") from error


def _download(name: str, files: Sequence[str], optional: Sequence[str]) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    constants.HF_HUB_DISABLE_TELEMETRY = True  # or requests describe the user's software and tools
    with loading(name), _silenced("huggingface_hub"):
        try:
            revision, etag = _served(name, WEIGHTS if WEIGHTS in files else files[0])
            listed = hub.list_repo_files(name, revision=revision) if optional else []
            wanted = (*sorted(set(optional) & set(listed)), *files)
            paths = [hub.hf_hub_download(name, file, revision=revision) for file in wanted]
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise OSError("it is neither a folder nor a model open to you on the Hugging Face hub") from error
        except errors.RemoteEntryNotFoundError as error:
            raise OSError(f"it must have the files {', '.join(files)}") from error
        except Exception as error:
            raise OSError(
                f"it is not cached, and cannot be fetched from the Hugging Face hub: {error}"
            ) from error
    folder = Path(paths[0]).parent
    if WEIGHTS in files:
        cache.note_published_hash(folder / WEIGHTS, etag)
    return folder


def _served(name: str, file: str) -> tuple[str, str | None]:
    """The revision to fetch, and the file's ETag there. A mirror may serve the main branch alone."""
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    def ask(revision: str) -> tuple[str, str | None]:
        # One request without retries: with no network, a download takes half a minute to give up.
        return revision, hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision)).etag

    if name in PINS:
        with suppress(HfHubHTTPError):
            return ask(PINS[name].revision)
    return ask("main")


@contextmanager
def _silenced(library: str) -> Iterator[None]:
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
