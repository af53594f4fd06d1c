"""The book's style, and its one drawing of each gridworld."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import SymmetricalLogLocator

from ratlib.mdp import Layout
from ratlib.report import Report

# Okabe and Ito's palette, which colour-blind readers can tell apart
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#333333",
)  # fmt: skip
WIDTH = 7.0
_MOVES = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}


def use_style() -> None:
    """Set seaborn's theme. Figures keep a white ground, so they read on a dark page too."""
    sizes = {"figure.figsize": (WIDTH, 3.2), "figure.dpi": 110, "legend.fontsize": 10}
    rc = {"figure.constrained_layout.use": True, "legend.frameon": False, "grid.color": "0.9"}
    palette = [BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK]
    sns.set_theme(
        style="whitegrid", palette=palette, font="DejaVu Sans", font_scale=0.95, rc=rc | sizes
    )


def panels(
    columns: int = 1, rows: int = 1, height: float = 3.2, **options: Any
) -> tuple[Figure, Any]:
    """A figure of the book's width, with its axes in a flat array."""
    figure, axes = plt.subplots(rows, columns, figsize=(WIDTH, height), squeeze=False, **options)
    return figure, axes.ravel()


def symlog(ax: Axes, threshold: float = 10, bottom: float | None = None) -> None:
    """Make the vertical axis linear within ``threshold`` of zero and logarithmic beyond."""
    ax.set_yscale("symlog", linthresh=threshold)
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=bottom)
    low, high = np.arcsinh(np.array(ax.get_ylim()) / threshold)
    if high - low < 6:  # Few decades: label 30 and 300 as well.
        ax.yaxis.set_major_locator(SymmetricalLogLocator(None, (1, 3), threshold, 10))


def _known(layout: Layout | None) -> Layout:
    if layout is None:
        raise ValueError("there are maps only for Cliff Walking, Taxi and Frozen Lake")
    return layout


def _size(layout: Layout) -> tuple[int, int]:
    rows, columns = layout.coordinates[:, :2].max(axis=0) + 1
    return rows, columns


def gridworld(
    layout: Layout | None, ax: Axes | None = None, shade: Any = None, label: str = ""
) -> Axes:
    """Draw the map. ``shade`` has a value per state; those that share a cell are summed."""
    layout = _known(layout)
    rows, columns = _size(layout)
    if ax is None:
        ax = panels(height=min(4.2, 0.9 + 5.6 * rows / columns), layout="compressed")[1][0]
    cells = np.zeros((rows, columns))
    if shade is not None:
        np.add.at(cells, tuple(layout.coordinates[:, :2].T), shade)
    top = max(np.abs(cells).max(), 1e-9) if cells.any() else 1
    signed = cells.min() < -1e-9 * top
    colours = sns.blend_palette([SKY] * int(signed) + ["white", ORANGE], as_cmap=True)
    image = ax.imshow(cells, cmap=colours, norm=Normalize(-top * signed, top))
    if shade is not None:
        ax.figure.colorbar(image, ax=ax, label=label, aspect=14)
    for row, column in np.ndindex(rows, columns):
        line = layout.tiles[row]
        tile = line[2 * column + 1] if layout.name == "Taxi" else line[column]
        face, edge = ("0.35", "0.35") if tile == "H" else ("none", "0.8")
        ax.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, facecolor=face, edgecolor=edge))
        if tile not in "FH ":
            ax.text(column - 0.44, row - 0.42, tile, va="top", fontsize=9, weight="bold", color=INK)
        if layout.name == "Taxi" and line[2 * column + 2] == "|" and column < columns - 1:
            ax.plot([column + 0.5] * 2, [row - 0.5, row + 0.5], color=INK, linewidth=3)
    if layout.name == "Cliff Walking":
        ax.text(5.5, 3, "the cliff", color="white", ha="center", va="center")
    ax.set(xticks=range(columns), yticks=range(rows), xlabel="column", ylabel="row")
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    ax.grid(False)
    return ax


def arrows(ax: Axes, layout: Layout | None, states: Any, actions: Any, colour: str = INK) -> None:
    """Mark each (state, action): an arrow for a move, a word to pick up or drop off."""
    layout = _known(layout)
    for state, action in zip(states, actions, strict=True):
        (y, x), name = layout.coordinates[state, :2], layout.actions[action]
        if name in _MOVES:
            dx, dy = 0.44 * np.array(_MOVES[name])
            head = {"head_width": 0.2, "head_length": 0.18, "length_includes_head": True}
            ax.arrow(x, y, dx, dy, width=0.04, color=colour, linewidth=0, zorder=3, **head)
        else:
            up = name == "pick up"
            ax.text(x + 0.46, y + (-0.28 if up else 0.4), name, ha="right", size=7, color=colour)


def policy_map(
    layout: Layout | None,
    actions: Any,
    ax: Axes | None = None,
    trip: tuple[int, int] = (0, 3),
    **shading: Any,
) -> Axes:
    """Draw (S,) actions as arrows. On Taxi, ``trip`` is the (passenger, destination) shown."""
    layout = _known(layout)
    ax = gridworld(layout, ax, **shading)
    if layout.name == "Taxi":
        shown = (layout.coordinates[:, 2:] == trip).all(axis=1)
    else:
        shown = np.array([tile not in "HG" for tile in "".join(layout.tiles)])
    arrows(ax, layout, np.flatnonzero(shown), np.asarray(actions)[shown])
    return ax


def loss_map(report: Report, ax: Axes | None = None, n: int = 5) -> Axes:
    """Shade a report's loss by cell; draw the ``n`` costliest decisions and the rational ones."""
    layout, loss, costliest = _known(report.layout), report.by_state.iloc[:, 0], report.decisions(n)
    ax = gridworld(layout, ax, loss.to_numpy(), f"{loss.name} loss")
    for label, colour, names in (
        ("rational", BLUE, costliest.rational),
        ("taken", INK, costliest.action),
    ):
        arrows(ax, layout, costliest.state, map(layout.actions.index, names), colour)
        ax.plot(
            [], [], color=colour, linestyle="", marker=r"$\rightarrow$", markersize=14, label=label
        )
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
