"""One row of AUG's Table III: a category pair's arrangements, and the distributions of its two factors."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sgplatform.errors import InputError
from sgplatform.file_io import replacing
from sgplatform.names import normalise
from sgplatform.priors.statistics import Moments, PairStatistics, Statistics

_SUFFIXES = (".png", ".svg", ".pdf")
_CONTAINED, _OVERLAPPING, _DISJOINT = "#777777", "#0072b2", "#d55e00"


def plot_pair(statistics: Statistics, subject: str, object: str, out: str | Path) -> None:
    """As in the paper, each factor is drawn as the Gaussian of its mean and variance."""
    out, pair = Path(out), (normalise(subject), normalise(object))
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out}: a plot's name must end in one of {', '.join(_SUFFIXES)}")
    seen = statistics.get(pair, PairStatistics())
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    figure.suptitle(f"{pair[0]} → {pair[1]}: {seen.count:,} relations", parse_math=False)
    shares, zoom_out, zoom_in = figure.subplots(1, 3)
    _draw_arrangements(shares, seen)
    _draw_factor(zoom_out, seen.zoom_out, "Zoom-out factor of overlapping boxes", _OVERLAPPING, (0, 1))
    widest = max(seen.zoom_in.maximum * 1.1, 2)
    _draw_factor(zoom_in, seen.zoom_in, "Zoom-in factor of disjoint boxes", _DISJOINT, (1, widest))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    with replacing(out) as staged:
        figure.savefig(staged, dpi=120)


def _draw_arrangements(axes: Axes, seen: PairStatistics) -> None:
    counts = [seen.contains, seen.inside, seen.zoom_out.count, seen.zoom_in.count]
    percents = [100 * count / max(seen.count, 1) for count in counts]
    names = ["subject contains object", "object contains subject", "overlapping", "disjoint"]
    bars = axes.barh(names, percents, color=[_CONTAINED, _CONTAINED, _OVERLAPPING, _DISJOINT])
    labels = [f"{percent:.0f}% ({count:,})" for percent, count in zip(percents, counts, strict=True)]
    axes.bar_label(bars, labels, padding=3)
    axes.set(title="Arrangement", xlabel="% of the relations", xlim=(0, 135), xticks=range(0, 101, 25))
    axes.invert_yaxis()


def _draw_factor(axes: Axes, factor: Moments, title: str, colour: str, limits: tuple[float, float]) -> None:
    axes.set(title=title, xlabel="factor", ylabel="density", xlim=limits)
    if not factor.count:
        axes.text(0.5, 0.5, "none seen", transform=axes.transAxes, ha="center")
        axes.set_yticks([])
        return
    deviation = np.sqrt(factor.variance)
    seen_range = f"seen from {factor.minimum:.2f} to {factor.maximum:.2f}"
    axes.axvspan(factor.minimum, factor.maximum, color=colour, alpha=0.12, label=seen_range)
    axes.axvline(factor.mean, color=colour, linestyle=":", label=f"mean {factor.mean:.2f}")
    if factor.maximum > factor.minimum and deviation:
        values = np.linspace(*limits, 400)
        density = np.exp(-(((values - factor.mean) / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
        axes.plot(values, density, color=colour, label=f"Gaussian, σ {deviation:.2f}")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.45)  # room for the legend
    axes.legend(loc="upper right", fontsize="small")
