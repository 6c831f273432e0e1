"""Pictures of topics and of confusion matrices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw
from sklearn.metrics import confusion_matrix

from partsmodel.baselines.bag import BagOfFeatures
from partsmodel.baselines.plsa import PLSA
from partsmodel.datasets.images import ImageSource, load_image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_NUMBERED_CLASSES = 30


def draw_topics(image: ImageSource, bag: BagOfFeatures, plsa: PLSA) -> Image.Image:
    """The image in grey, with a dot on each visual word in the colour of its likeliest topic.

    Where patches of several sizes share a centre, the first is shown.
    Up to ten topics take matplotlib's "tab10" colours in order; more are spread over "turbo".
    """
    from matplotlib import colormaps

    pixels = load_image(image)
    frames, columns = bag.locate(pixels)
    topics = plsa.word_topics(bag.transform([pixels]))[0, columns]
    count = len(plsa.components_)
    palette = colormaps["tab10"] if count <= 10 else colormaps["turbo"].resampled(count)
    picture = Image.fromarray(pixels).convert("L").convert("RGB")
    canvas = ImageDraw.Draw(picture, "RGBA")
    places, first = np.unique(frames[:, :2].round(), axis=0, return_index=True)
    spacing = np.sqrt(picture.width * picture.height / len(places))
    radius = max(int(min(0.25 * spacing, 0.01 * max(picture.size))), 1)
    for place, colour in zip(places, palette(topics[first], 0.8, bytes=True), strict=True):
        canvas.circle(place.tolist(), radius, tuple(colour.tolist()))
    return picture


def draw_confusion(truth: Sequence[Any], predicted: Sequence[Any], title: str = "") -> "Figure":
    """A matplotlib figure of the percentage of each true class given each label."""
    from matplotlib.figure import Figure

    classes = np.union1d(truth, predicted)
    shares = 100 * confusion_matrix(truth, predicted, labels=classes, normalize="true")
    side = min(3.5 + 0.3 * len(classes), 25)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shading = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(shading, label="% of the true class", shrink=0.7)
    names = [str(name) if len(str(name)) <= 24 else f"{name!s:.23}…" for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    axes.set_title(title, parse_math=False)
    if len(classes) <= MOST_NUMBERED_CLASSES:
        for row, column in np.argwhere(shares >= 0.5):
            share = shares[row, column]
            ink = "white" if share > 55 else "black"
            axes.text(column, row, f"{share:.0f}", color=ink, size=8, ha="center", va="center")
    return figure
