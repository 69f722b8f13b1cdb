"""Ingest profiles: TOML files that choose the models and their thresholds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images.decoding import ImageSettings
from sgplatform.locations import bundled
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.models.embedder import VectorSettings
from sgplatform.models.relations.selection import Selection
from sgplatform.modelzoo.settings import read_toml, settings_from

DEFAULT_PROFILE = "photo"


@dataclass(frozen=True)
class RelationSettings(Selection):
    model: str = ""
    """Empty for the store's default, or else the bundled photo model."""
    pruner: str = ""
    """Fitted to the model's own statistics. Empty leaves the choice of pairs to the model."""


@dataclass(frozen=True)
class Profile:
    """A table for each stage. What a file leaves out is as in the profile that it `extends`, or photo."""

    detector: DetectorSettings = field(default_factory=DetectorSettings)
    attributes: AttributeSettings = field(default_factory=AttributeSettings)
    relations: RelationSettings = field(default_factory=RelationSettings)
    tiling: TilingSettings = field(default_factory=TilingSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    vectors: VectorSettings = field(default_factory=VectorSettings)


ProfileLike = Profile | str | Path | None


def load_profile(profile: ProfileLike = None) -> Profile:
    """A bundled profile by name, or a file. A model that the file names may be relative to it."""
    if isinstance(profile, Profile):
        return profile
    shipped = {path.stem: path for path in sorted(bundled("ingest").glob("*.toml"))}
    name = str(profile or DEFAULT_PROFILE)
    path = shipped.get(name.casefold(), Path(name).expanduser())
    if not path.is_file():
        raise NotFoundError(f"{name} is no file and no bundled profile ({', '.join(shipped)})")
    tables = read_toml(path)
    base = str(tables.pop("extends", DEFAULT_PROFILE)).casefold()
    if base not in shipped:
        raise InputError(f"{path}: extends must name a bundled profile ({', '.join(shipped)}), not {base!r}")
    inherited = {} if base == DEFAULT_PROFILE else read_toml(shipped[base])
    return Profile(
        **{
            stage: _settings(stage, tables.get(stage, {}), inherited.get(stage, {}), path)
            for stage in inherited | tables
        }
    )


def _settings(stage: str, table: Any, inherited: dict[str, Any], path: Path) -> Any:
    stages = vars(Profile())
    if stage not in stages or not isinstance(table, dict):
        raise InputError(f"{path}: {stage!r} is not one of the tables [{'], ['.join(stages)}]")
    if isinstance(model := table.get("model"), str) and model and path.parent != bundled("ingest"):
        file, colon, function = model.rpartition(":")
        if (path.parent / model).is_dir():
            table = table | {"model": str((path.parent / model).resolve())}
        elif file.endswith(".py") and (path.parent / file).is_file():
            table = table | {"model": f"{(path.parent / file).resolve()}{colon}{function}"}
    settings = settings_from(type(stages[stage]), inherited | table, f"[{stage}] of {path}")
    if getattr(settings, "min_score", 0) > 1:
        raise InputError(f"[{stage}] of {path}: min_score must lie between 0 and 1, not {settings.min_score}")
    return settings
