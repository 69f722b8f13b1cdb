"""Recipes: TOML files that say what to train and how."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from sgplatform.errors import InputError, NotFoundError
from sgplatform.locations import bundled
from sgplatform.modelzoo.settings import read_toml, settings_from
from sgplatform.training.loop import Schedule


@dataclass(frozen=True)
class Recipe:
    name: str = "unnamed"
    description: str = ""
    trainer: str = "relations"
    """The module of `sgplatform.training` whose `run(job)` does the work."""
    architecture: str = "context"
    """For the `relations` trainer: the module of `sgplatform.models.relations` that holds the network."""
    start_from: str = ""
    """The model to fine-tune or to add a component to."""
    network: dict[str, Any] = field(default_factory=dict)
    """The settings of the architecture, or of another trainer."""
    schedule: Schedule = field(default_factory=Schedule)
    corrections_recipe: str = field(default="", repr=False)
    """The recipe to run instead when all of a dataset's relations come from corrections."""
    corrections_start_from: str = field(default="", repr=False)
    """The model that it then starts from. By default, the one whose predictions were corrected."""

    def as_table(self) -> dict[str, Any]:
        """For the model card. The `corrections_` keys only choose a recipe, so they are left out."""
        return {key: value for key, value in asdict(self).items() if not key.startswith("corrections_")}


def bundled_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("models").glob("*.toml"))}


def read_recipe(recipe: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A bundled recipe by name, or a file. `overrides` has keys such as `schedule.epochs`."""
    path = bundled_recipes().get(str(recipe).casefold(), Path(recipe))
    if not path.is_file():
        raise NotFoundError(f"{recipe} is no file and no bundled recipe ({', '.join(bundled_recipes())})")
    table: dict[str, Any] = {"name": path.stem, "network": {}, "schedule": {}} | read_toml(path)
    for section in ("network", "schedule"):
        if not isinstance(table[section], dict):
            raise InputError(f"{path}: {section} must be a table, as in [{section}]")
    for dotted, value in (overrides or {}).items():
        section, _, key = dotted.partition(".")
        if section not in ("network", "schedule") or not key:
            raise InputError(f"cannot set {dotted!r}: a setting is named network.KEY or schedule.KEY")
        table[section][key] = value
    table["schedule"] = settings_from(Schedule, table["schedule"], f"[schedule] of {path.name}")
    return settings_from(Recipe, table, str(path))
