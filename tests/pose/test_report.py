import base64
import io
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from partsmodel import InputError, Poses, Skeleton, evaluate
from partsmodel.features import hog
from partsmodel.pose.report import write_report
from partsmodel.pose.report_templates import CELL, template_picture


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture(scope="module")
def truth(signers):
    return signers.subset(slice(3))


@pytest.fixture(scope="module")
def predicted(trained, truth):
    return trained.predict(truth, min_score=-np.inf)


@pytest.fixture
def report(tmp_path):
    def write(*arguments):
        write_report(tmp_path / "report.html", *arguments)
        return Page(tmp_path / "report.html")

    return write


def test_the_page_is_whole_and_self_contained(report, trained, truth, predicted):
    moved = replace(predicted, keypoints=predicted.keypoints + np.array([0, 8, 3])[:, None, None])
    page = report(trained.predictor_, truth, moved)
    assert f"{100 * evaluate(truth, moved).pck:.1f}%" in page.texts
    assert {*truth.skeleton.names, "converged"} <= set(page.texts)
    assert [t for t in page.texts if t.startswith("image ")] == ["image 2", "image 3", "image 1"]
    assert len(page.links) == 2 + 3 + 1 + sum(trained.predictor_.model.grid.types)
    for link in page.links:
        kind, content = link.split(";base64,")
        file = io.BytesIO(base64.b64decode(content))
        assert kind.startswith("data:image/")
        assert ElementTree.parse(file) if "svg" in kind else Image.open(file).load()


def test_names_stay_text(report, trained, truth, predicted, tmp_path):
    names = ('"><script>x</script>', "$\\frac$ & <b>", "左手", *truth.skeleton.names[3:])
    skeleton = Skeleton(names, truth.skeleton.edges)
    Image.fromarray(truth.images[0]).save(path := tmp_path / "a&amp;b.png")
    page = report(
        replace(trained.predictor_, skeleton=skeleton),
        replace(
            truth, skeleton=skeleton, images=[path, *truth.images[1:]], image_ids=[1, "<b>", 3]
        ),
        replace(predicted, skeleton=skeleton),
        "</title><script>",
    )
    assert not {"script", "b"} & set(page.tags)
    assert {*names, "</title><script>", f"{tmp_path.name}/a&amp;b.png"} <= set(page.texts)


def test_nothing_found_after_stopping_short(report, trained, truth):
    training = trained.training_ | {"converged": False, "stop_reason": "time_limit"}
    other = truth.reordered(["tail", "neck", "head"])
    nothing = Poses.empty(truth.images, truth.skeleton)
    page = report(replace(trained.predictor_, training=training), other, nothing)
    assert page.texts.count("not found") == 3
    assert "stopped short (time limit)" in page.texts and "converged" not in page.texts
    with pytest.raises(InputError):
        report(trained.predictor_, nothing, nothing)


def test_a_model_of_limbs(report, trained, truth, predicted):
    model = SimpleNamespace(templates=lambda: [("forearm", np.ones((3, 7, 31)))])
    page = report(replace(trained.predictor_, model=model), truth, predicted)
    assert "forearm" in page.texts and page.tags.count("text") == 8


def test_a_template_shows_edges_where_they_are():
    image = np.zeros((24, 48))
    image[:, 36:] = 255
    picture = template_picture(hog(image, 8))
    assert picture.shape == (3 * CELL, 6 * CELL)
    assert picture.sum(axis=0).argmax() == 4 * CELL + CELL // 2
    assert (picture[:, 4 * CELL + CELL // 2] > 0).all()
    cells = template_picture(np.array([[[3, 4], [-9, 1]]]), hog=False)
    assert cells[0, [0, CELL]].tolist() == [255, 51]
