"""One HTML page on how a model did. It has no scripts, and needs no other file."""

import os
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from partsmodel._files import StrPath, atomic_path
from partsmodel.datasets.poses import Poses
from partsmodel.errors import InputError
from partsmodel.pose import report_figures as figures
from partsmodel.pose.metrics import PCK_THRESHOLD, Evaluation, evaluate
from partsmodel.pose.predictor import Predictor
from partsmodel.pose.report_templates import learned

WORST = 12  # instances shown

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 1120px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.4em }
h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #d8dde3 }
p, figcaption, dt { color: #505a66 }
img { max-width: 100% }
dl, .row { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: flex-start }
dd { margin: 0; font-size: 1.6em; font-weight: 600 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 0 2px 1.2em; text-align: right; border-bottom: 1px solid #eef0f3 }
th:first-child { padding-left: 0; text-align: left }
tbody th { font-weight: normal }
tfoot, tfoot th { font-weight: 600 }
th i { display: inline-block; width: .7em; height: .7em; margin-right: .5em; border-radius: 50% }
.worst { display: grid; grid-template-columns: repeat(auto-fill, minmax(240px, 1fr)); gap: 1em }
figure { margin: 0; font-size: .85em }
figure img { display: block; width: 100%; aspect-ratio: 1; object-fit: contain;
             background: #eef0f3 }
.tree { width: 100%; max-width: 800px; max-height: 640px; background: black; font-size: 11px }
.templates th { min-width: 8em }
.templates td { text-align: left }
.templates img { margin: 1px; vertical-align: middle }
</style>
"""


def write_report(
    path: StrPath, predictor: Predictor, truth: Poses, predicted: Poses, title: str = "Evaluation"
) -> None:
    """Report on `predicted`, the poses that `predictor` found in `truth.images`.

    A fitted `PoseEstimator` keeps its predictor in `predictor_`.
    """
    if not len(truth):
        raise InputError("a report needs at least one annotated instance")
    result = evaluate(truth, predicted)
    truth_in_order = truth.reordered(predictor.skeleton.names)
    tree, templates = learned(predictor, _example(result, truth_in_order, predicted))
    page = f"""{_HEAD}<title>{escape(title)}</title>
<h1>{escape(title)}</h1>
{_summary(result)}
<h2>Accuracy by part</h2>
<p>PCK is the share of keypoints within {PCK_THRESHOLD} of their instance's size of the truth.
Strict PCP is the share of limbs with both ends within half the limb's length. An instance that was
not found counts as all wrong in both, and is left out of the pixel error.</p>
<div class="row">{_accuracy(result, predictor)}</div>
<h2>The worst instances</h2>
<p>The annotation is white and the prediction coloured. A ring is an occluded keypoint.</p>
<div class="worst">{_worst(result, truth_in_order, predicted)}</div>
<h2>The tree</h2>
<p>The parts and their links, laid out like one pose from these images.</p>
{tree}
<h2>Templates</h2>
<p>A row for each part, and a picture for each of its types. Brighter means a higher score.</p>
{templates}
<h2>Convergence</h2>
{_training(predictor.training)}
</html>
"""
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _example(result: Evaluation, truth: Poses, predicted: Poses) -> np.ndarray:
    """The most accurate prediction, or if nothing was found, the fullest annotation."""
    if result.found:
        errors = np.where(result.matches >= 0, result.instance_error, np.nan)
        return predicted.keypoints[result.matches[errors.argsort()[0]]]
    points = truth.keypoints[truth.labelled.sum(axis=1).argmax()]
    known = ~np.isnan(points)
    return np.where(known, points, np.nansum(points, axis=0) / known.sum(axis=0).clip(1))


def _number(value: float, unit: str = "") -> str:
    return "&ndash;" if np.isnan(value) else f"{value:.1f}{unit}"


def _facts(facts: dict[str, str]) -> str:
    items = (f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in facts.items())
    return f"<dl>{''.join(items)}</dl>"


def _summary(result: Evaluation) -> str:
    facts = {
        "instances found": f"{result.found} of {len(result.matches)}",
        f"PCK@{PCK_THRESHOLD}": _number(100 * result.pck, "%"),
        "mean error": _number(result.pixel_error, " px"),
    }
    if result.limbs:
        facts["strict PCP"] = _number(100 * result.pcp, "%")
    if (kit := result.buffy) and kit.found:
        facts[f"Buffy kit PCP, on {kit.found} frames"] = _number(100 * kit.pcp, "%")
    return _facts(facts)


def _table(titles: Iterable[str], rows: Iterable[tuple], total: tuple[float, ...]) -> str:
    def line(name: str, *values: float) -> str:
        return f"<tr><th>{name}</th>{''.join(f'<td>{_number(v)}</td>' for v in values)}</tr>"

    head = "".join(f"<th>{title}</th>" for title in titles)
    return (
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(line(*row) for row in rows)}</tbody>"
        f"<tfoot>{line('all', *total)}</tfoot></table>"
    )


def _accuracy(result: Evaluation, predictor: Predictor) -> str:
    """The curves and the tables. A keypoint has the colour that the overlays give it."""
    palette = figures.css_colours(len(predictor.skeleton.names))
    places = map(predictor.skeleton.find, result.names)
    colours = ["none" if place is None else palette[place] for place in places]
    names = (
        f'<i style="background: {colour}"></i>{escape(name)}'
        for name, colour in zip(result.names, colours, strict=True)
    )
    html = figures.pck_curves(result, colours) + _table(
        ("keypoint", "PCK (%)", "error (px)"),
        zip(names, 100 * result.pck_by_keypoint, result.pixel_error_by_keypoint, strict=True),
        (100 * result.pck, result.pixel_error),
    )
    if result.limbs:
        limbs = zip(map(escape, result.limb_names), 100 * result.pcp_by_limb, strict=True)
        html += _table(("limb", "strict PCP (%)"), limbs, (100 * result.pcp,))
    return html


def _worst(result: Evaluation, truth: Poses, predicted: Poses) -> str:
    """Half the places at most go to instances that were not found, unless there are no others."""
    order = np.argsort(-result.instance_error, kind="stable")
    order = order[~np.isnan(result.instance_error[order])]
    missed, found = order[result.matches[order] < 0], order[result.matches[order] >= 0]
    shown = [*missed[: max(WORST // 2, WORST - len(found))], *found][:WORST]
    by_image, html = predicted.rows_by_image(), []
    for row in shown:
        index, match = truth.image_index[row], result.matches[row]
        source = truth.images[index]
        name = f"image {truth.image_ids[index]}"
        if isinstance(source, str | os.PathLike):
            name = "/".join(Path(source).parts[-2:])
        if match >= 0:
            rows = np.array([match])
            note = f"mean error {np.nanmean(result.errors[row]):.1f} px"
        else:
            rows = by_image[index][~np.isin(by_image[index], result.matches)][:1]
            note = "not found" + "; the best other pose is shown" * len(rows)
        picture = figures.close_up(truth.take([row]), predicted.take(rows))
        html.append(f"<figure>{picture}<figcaption>{escape(name)}<br>{note}</figcaption></figure>")
    return "".join(html)


def _training(report: dict[str, Any]) -> str:
    reason = escape(report["stop_reason"].replace("_", " "))
    facts = {
        "outcome": "converged" if report["converged"] else f"stopped short ({reason})",
        "objective": f"{report['objective']:.5g}",
        "lower bound": f"{report['lower_bound']:.5g}",
        "gap": f"{100 * report['gap']:.3g}%",
        "sweeps": f"{report['n_sweeps']:,}",
        "instances": f"{report['instances']:,}",
    }
    return f"""{_facts(facts)}
<p>The optimum lies between the two curves. Only a sweep at fixed weights measures the objective,
so early sweeps may have none.</p>
{figures.convergence(report["history"])}"""
