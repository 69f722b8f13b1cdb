"""Plots a run's losses."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sgplatform.modelzoo.folder import ModelCard


def plot_curves(card: ModelCard, path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for key in ("training_loss", "validation_loss"):
        if points := [(row["epoch"], row[key]) for row in card.curves if key in row]:
            axes.plot(*zip(*points, strict=True), marker=".", label=key.removesuffix("_loss"))
    kept = min(reversed(card.curves), key=lambda row: row.get("validation_loss", 0))
    axes.axvline(kept["epoch"], color="grey", linestyle=":", label="kept")
    axes.set(title=card.name, xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)
