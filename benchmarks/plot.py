"""Draws size, save time and load time for each model and format."""

from __future__ import annotations

from pathlib import Path

import matplotlib
import numpy
from contenders import FORMATS
from matplotlib.figure import Figure
from weights import Figures

COLORS = ["#0b5cad", "#8fbbe8", "#555555", "#999999", "#e08a1e"]
PANELS = {
    "size": "Size, share of raw",
    "save": "Save, seconds",
    "first_load": "Load in a new process, seconds",
}


def draw(figures: dict[str, Figures], path: Path) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    for axes, (field, title) in zip(
        figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True
    ):
        for number, (name, color) in enumerate(zip(FORMATS, COLORS, strict=True)):
            values = [numpy.median(getattr(found, field)[name]) for found in figures.values()]
            places = [row + (number - 2) * 0.17 for row in range(len(values))]
            label = "modelarchive, uncompressed" if name == "uncompressed" else name
            bars = axes.barh(places, values, 0.16, color=color, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_yticks(range(len(figures)), list(figures))
        axes.set_xticks([])
        axes.margins(x=0.15)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.invert_yaxis()
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "modelarchive"}):
        figure.savefig(path, metadata={"Date": None})
