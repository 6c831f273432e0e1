"""The report's pictures, each as an HTML element that holds its own data."""

import base64
import io
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from partsmodel.datasets.images import load_image
from partsmodel.datasets.poses import Poses
from partsmodel.pose.drawing import draw_poses, keypoint_colours
from partsmodel.pose.metrics import PCK_THRESHOLD, Evaluation

CLOSE_UP = 400  # pixels a side


def data_url(pixels: np.ndarray, kind: str = "png") -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=88)
    return _url(file, kind)


def _url(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def image(url: str, description: str) -> str:
    return f'<img src="{url}" alt="{escape(description)}">'


def css_colours(count: int) -> list[str]:
    """The keypoints' colours in the overlays."""
    return [f"#{bytes(colour).hex()}" for colour in keypoint_colours(count)]


def _axes(**labels: Any) -> Axes:
    axes = Figure((4.6, 3.5), layout="constrained").add_subplot(**labels)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    return axes


def _plot(axes: Axes, description: str) -> str:
    axes.legend(frameon=False)
    file = io.BytesIO()
    axes.figure.figure.savefig(file, format="svg", metadata={"Date": None})
    return image(_url(file, "svg+xml"), description)


def pck_curves(result: Evaluation, colours: list[str]) -> str:
    axes = _axes(xlabel="distance, as a share of the instance's size", ylabel="keypoints (%)")
    curves = 100 * result.pck_curve_by_keypoint.T
    for curve, colour in zip(curves, colours, strict=True):
        axes.plot(result.thresholds, curve, color=colour, linewidth=1.2)
    axes.plot(result.thresholds, 100 * result.pck_curve, "k", linewidth=2.2, label="all keypoints")
    axes.axvline(PCK_THRESHOLD, color="0.5", linestyle=":")
    axes.set(xlim=(0, result.thresholds[-1]), ylim=(0, 101))
    return _plot(axes, "PCK curves")


def convergence(history: list[dict[str, float | None]]) -> str:
    """The bounds after each sweep. There is an objective only once a sweep has measured one."""
    time, objective, bound = (
        np.array([record[name] for record in history], float)
        for name in ("time", "objective", "lower_bound")
    )
    axes = _axes(xlabel="seconds of learning")
    axes.plot(time, objective, "o-", markersize=4, label="objective")
    axes.plot(time, bound, "o-", markersize=4, label="lower bound")
    if np.nanmax(objective) > 20 * objective[-1] > 0:
        axes.set_yscale("log")
    else:
        axes.set_ylim(0, 1.15 * np.nanmax(objective) or 1)
    axes.set_xlim(left=0)
    return _plot(axes, "The objective and its lower bound over time")


def close_up(truth: Poses, predicted: Poses) -> str:
    """A square round one true instance and its prediction, if there is one."""
    picture = Image.fromarray(load_image(truth.images[truth.image_index[0]]))
    points = np.vstack([poses.keypoints.reshape(-1, 2) for poses in (truth, predicted)])
    points = points.clip(0, picture.size)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    sides = np.minimum(max(1.5 * (high - low).max(), 64), picture.size).astype(int)
    corner = ((low + high - sides) / 2).clip(0, picture.size - sides)
    size = np.ceil(sides * CLOSE_UP / sides.max()).astype(int)
    pixels = np.asarray(picture.resize(tuple(size), box=(*corner, *corner + sides)))

    def moved(poses: Poses) -> Poses:
        empty = Poses.empty([pixels], poses.skeleton)
        return replace(
            empty,
            image_index=np.zeros(len(poses)),
            keypoints=(poses.keypoints + 0.5 - corner) * size / sides - 0.5,
            visible=poses.visible,
        )

    overlay = draw_poses(moved(predicted), truth=moved(truth))
    return image(data_url(overlay, "jpeg"), "The prediction over the annotation")
