"""What a model has learned, as HTML: its templates, and its tree."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from typing import Any

import numpy as np

from partsmodel.features.maps import HogSkin
from partsmodel.pose.mixture import MixtureModel
from partsmodel.pose.predictor import Predictor
from partsmodel.pose.report_figures import css_colours, data_url, image
from partsmodel.pose.views import as_complex

CELL = 13  # pixels
_DIRECTIONS = 9


@cache
def _strokes() -> np.ndarray:
    """For each of HOG's unsigned directions, a cell with a line along the edge that it sees."""
    y, x = np.mgrid[:CELL, :CELL] - CELL // 2
    angles = np.arange(_DIRECTIONS)[:, None, None] * np.pi / _DIRECTIONS
    across = abs(x * np.cos(angles) + y * np.sin(angles))
    return (1 - across).clip(0) * (np.hypot(x, y) < CELL / 2)


def template_picture(weights: np.ndarray, hog: bool = True) -> np.ndarray:
    """(rows, columns, channels) weights as grey pixels, scaled to the largest.

    HOG shows the edges that score; other features show the size of each cell's positive weights.
    """
    if hog:
        votes = weights[..., :27].reshape(*weights.shape[:2], 3, _DIRECTIONS).sum(axis=2).clip(0)
        cells = (votes[..., None, None] * _strokes()).max(axis=2)
        picture = np.hstack(np.hstack(cells))  # type: ignore[call-overload]
    else:
        picture = np.kron(np.linalg.norm(weights.clip(0), axis=2), np.ones((CELL, CELL)))
    return (255 * picture / (picture.max() or 1)).astype(np.uint8)


def learned(predictor: Predictor, example: np.ndarray) -> tuple[str, str]:
    """The tree, in a pose like the (k, 2) `example`, and a table of templates."""
    model: Any = predictor.model
    names = predictor.skeleton.names
    if isinstance(model, MixtureModel):
        return _mixture(model, names, example)
    points = example * 24 * CELL / max(np.ptp(example, axis=0).max(), 1)
    rows = [(name, [template_picture(weights)]) for name, weights in model.templates()]
    return _tree(points, predictor.skeleton.edges, dict(enumerate(names)), None), _table(rows)


def _mixture(model: MixtureModel, names: Sequence[str], example: np.ndarray) -> tuple[str, str]:
    grid, hog = model.grid, isinstance(model.features, HogSkin)
    pictures = [template_picture(weights, hog) for weights in grid.templates(model.weights)[0]]
    by_part = np.split(np.array(pictures), np.cumsum(grid.types)[:-1])
    # Each part lies on the way from one keypoint to another; a keypoint is at its way's end.
    own = {part: k for k, part in enumerate(model.keypoint_parts.tolist())}
    start, end = np.zeros((2, len(by_part)), int)
    for part in grid.tree.order[:0:-1]:
        end[part] = end[grid.tree.parents[part]] = own.get(part, end[part])
    for part in grid.tree.order[1:]:
        start[part] = own.get(grid.tree.parents[part], start[grid.tree.parents[part]])
    types, cells = _rest_pose(model, as_complex(example[end] - example[start]))
    corners, side = (cells - cells.min(axis=0)) * CELL, grid.size * CELL
    canvas = np.zeros(corners.max(axis=0)[::-1] + side, np.uint8)
    for part, (x, y) in enumerate(corners):
        window = canvas[y : y + side, x : x + side]
        np.maximum(window, by_part[part][types[part]], out=window)
    labels = {part: names[k] for part, k in own.items()}
    rows = [
        (labels.get(part, f"{names[start[part]]} to {names[end[part]]}"), list(some))
        for part, some in enumerate(by_part)
    ]
    return _tree(corners + side / 2, grid.springs, labels, canvas), _table(rows)


def _rest_pose(model: MixtureModel, ways: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A type and an (x, y) cell for each part, with every spring at rest.

    Each part takes the visible type whose spring points most nearly its way, a complex number.
    """
    grid = model.grid
    types, cells = np.zeros(len(ways), int), np.zeros((len(ways), 2), int)
    votes = np.zeros(grid.types[0])  # for the root's type
    for child in grid.tree.order[1:]:
        parent = grid.tree.parents[child]
        spring = grid.springs[parent, child]
        anchors = spring.anchors[: model.visible_types[child] or None, ::-1].clip(-64, 64)
        types[child] = abs(np.angle(as_complex(anchors) * ways[child].conj())).argmin()
        cells[child] = cells[parent] + anchors[types[child]]
        if parent == 0:
            votes += spring.pairing[:, types[child]] != 0
    types[0] = votes.argmax()
    return types, cells


def _tree(
    points: np.ndarray,
    edges: Iterable[tuple[int, int]],
    labels: dict[int, str],
    behind: np.ndarray | None,
) -> str:
    """An SVG drawing. `labels` names the parts that are keypoints, in the keypoints' order."""
    shapes = []
    if behind is not None:
        rows, columns = behind.shape
        shapes.append(f'<image href="{data_url(behind)}" width="{columns}" height="{rows}"/>')
    shapes += [_line(points[a], points[b], 'stroke="white" stroke-width="2"') for a, b in edges]
    shapes += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="white"/>' for x, y in points]
    # The names stand in a column on either side, so that they never overlap.
    colours = dict(zip(labels, css_colours(len(labels)), strict=True))
    by_x = sorted(labels, key=lambda part: points[part, 0])
    half = (len(by_x) + 1) // 2
    low, high = points.min(axis=0) - 3 * CELL, points.max(axis=0) + 3 * CELL
    high[1] = max(high[1], low[1] + (half + 1) * 1.3 * CELL)
    for parts, edge, anchor in (by_x[:half], low[0], "end"), (by_x[half:], high[0], "start"):
        heights = np.linspace(low[1], high[1], len(parts) + 2)[1:-1]
        for part, level in zip(sorted(parts, key=lambda p: points[p, 1]), heights, strict=True):
            (x, y), colour = points[part], colours[part]
            shapes += [
                _line((x, y), (edge, level), f'stroke="{colour}" stroke-dasharray="1 3"'),
                f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="{colour}"/>',
                f'<text x="{edge:.1f}" y="{level + 4:.1f}" fill="{colour}" '
                f'text-anchor="{anchor}">{escape(labels[part])}</text>',
            ]
    margin = np.array([7 * max(map(len, labels.values())) + CELL, 0])
    box = " ".join(f"{value:.0f}" for value in (*low - margin, *high - low + 2 * margin))
    return f'<svg class="tree" viewBox="{box}">{"".join(shapes)}</svg>'


def _line(start: Iterable[float], end: Iterable[float], style: str) -> str:
    (x0, y0), (x1, y1) = start, end
    return f'<path d="M{x0:.1f},{y0:.1f} L{x1:.1f},{y1:.1f}" {style}/>'


def _table(rows: Iterable[tuple[str, list[np.ndarray]]]) -> str:
    lines = []
    for name, pictures in rows:
        cells = "".join(image(data_url(picture), f"A template for {name}") for picture in pictures)
        lines.append(f"<tr><th>{escape(name)}</th><td>{cells}</td></tr>")
    return f'<table class="templates">{"".join(lines)}</table>'
