import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from partsmodel.bayes import Constellation, NormalWishart, Prior, describe, learn_prior
from partsmodel.bayes.toys import toy_images
from partsmodel.bayes.transfer import _closest_normal_wishart
from partsmodel.datasets.images import list_images
from partsmodel.errors import InputError

BLANK = np.zeros((40, 50), np.uint8)


def described(category, count, seed=0):
    return [describe(image) for image in toy_images(category, count, seed)[0]]


@pytest.fixture(scope="module")
def prior():
    return learn_prior([described(1, 8), described(2, 8)], described(None, 30))


@pytest.fixture(scope="module")
def train():
    return described(0, 5)


@pytest.fixture(scope="module")
def model(prior, train):
    return Constellation(prior).fit(train)


@pytest.fixture(scope="module")
def unseen():
    return described(0, 15, seed=1), described(None, 15, seed=1)


def auc(model, objects, backgrounds):
    truth = [1] * len(objects) + [0] * len(backgrounds)
    return roc_auc_score(truth, model.decision_function(objects + backgrounds))


@pytest.mark.parametrize("basis", ["fixed", "learned"])
@pytest.mark.parametrize("method", ["bayes", "map", "ml"])
def test_it_learns_from_unaligned_clutter(prior, train, unseen, method, basis):
    model = Constellation(prior, method, basis=basis).fit(train)
    assert auc(model, *unseen) > 0.95
    assert len(model.bounds_) > 1
    assert np.diff(model.bounds_).min() > -1e-6


def test_one_image_is_enough(prior, train, unseen):
    assert np.mean([auc(Constellation(prior).fit([image]), *unseen) for image in train]) > 0.8


def test_it_says_whether_and_where(model, unseen):
    assert model.predict(unseen[0]).all()
    assert model.predict(unseen[1]).mean() < 0.35
    for detection, box in zip(model.detect(unseen[0]), toy_images(0, 15, 1)[1], strict=True):
        centres = detection.parts[~np.isnan(detection.parts[:, 0]), :2]
        assert ((centres > box[:2]) & (centres < box[2:])).all(axis=1).mean() > 0.7


def test_parts_are_in_the_images_own_pixels(model):
    image = toy_images(0, 1, seed=1)[0][0]
    small, large = model.detect([image, image.repeat(3, axis=0).repeat(3, axis=1)])
    assert np.nanmedian(np.abs((large.parts - [1, 1, 0]) / 3 - small.parts)[:, :2]) < 0.2


def test_a_half_hidden_object_is_found_with_parts_missing(model):
    (image,), (box,) = toy_images(0, 1, seed=1)
    hidden = np.where(np.arange(image.shape[1]) > box[::2].mean() + 10, np.uint8(128), image)
    whole, half = model.detect([image, hidden])
    assert 0 < half.score < whole.score
    assert np.isnan(half.parts).sum() > np.isnan(whole.parts).sum()


@pytest.mark.parametrize(("first", "second"), [(0, 3), (3, 0), (4, 3)])
def test_a_mixture_gives_each_view_a_component(prior, first, second):
    model = Constellation(prior, n_components=2).fit(described(first, 4) + described(second, 4))
    views = [model.detect(described(view, 5, seed=1)) for view in (first, second)]
    assert sorted(tuple({d.component for d in view}) for view in views) == [(0,), (1,)]
    assert all(d.score > 20 for view in views for d in view)  # clutter scores about 0


def test_files_arrays_and_threads_agree(prior, model, tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(5)]
    images = toy_images(0, 5)[0]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).convert("RGB").save(path)
    other = Constellation(prior, n_jobs=1).fit(iter(paths)).set_params(n_jobs=3)
    assert_array_equal(other.decision_function(paths), model.decision_function(np.array(images)))


@pytest.mark.parametrize("settings", [{"n_components": 2}, {"method": "ml", "basis": "learned"}])
def test_saving_loses_nothing(prior, train, unseen, tmp_path, settings):
    prior.save(tmp_path / "prior")
    model = Constellation(prior, **settings).fit(train[:2])
    model.save(tmp_path / "model.npz")
    refitted = Constellation(Prior.load(tmp_path / "prior"), **settings).fit(train[:2])
    for other in (Constellation.load(tmp_path / "model.npz"), refitted):
        assert other.set_params(prior=prior).get_params() == model.get_params()
        assert_allclose(other.decision_function(unseen[0]), model.decision_function(unseen[0]))


def test_other_files_are_refused(prior, model, tmp_path):
    model.save(tmp_path / "good.npz")
    prior.save(tmp_path / "prior.npz")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:999])
    with np.load(tmp_path / "good.npz") as good:
        np.savez(tmp_path / "short.npz", **{**good, "templates": good["templates"][:, 1:]})
    for name in ("prior.npz", "cut.npz", "short.npz", "absent.npz"):
        with pytest.raises(InputError, match=name):
            Constellation.load(tmp_path / name)


def test_draw_marks_the_parts(model):
    image = toy_images(0, 1, seed=1)[0][0].repeat(2, axis=0).repeat(2, axis=1)
    coloured = np.ptp(np.asarray(model.draw(image)), axis=2) > 50
    for x, y, _ in model.detect([image])[0].parts:
        assert np.isnan(x) or coloured[int(y) - 6 : int(y) + 6, int(x) - 6 : int(x) + 6].any()
    assert 0 < coloured.mean() < 0.2


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (40, 50, 3)])
def test_blank_images_hold_nothing(model, shape):
    (detection,) = model.detect([np.zeros(shape, np.uint8)])
    assert detection.score < 0
    assert np.isnan(detection.parts).all()


@pytest.mark.parametrize("method", ["bayes", "map", "ml"])
def test_a_single_point_and_repeated_images(prior, train, method):
    dot = np.exp(-((np.indices((256, 256)) - 128) ** 2).sum(axis=0) / 400)
    for images in ([(255 * dot).astype(np.uint8), BLANK], train[:1] * 3):
        model = Constellation(prior, method, n_components=2).fit(images)
        assert np.isfinite(model.decision_function(train)).all()


def test_the_prior_is_learned_from_the_categories(prior):
    broad = learn_prior([], described(None, 30))
    assert np.trace(prior.appearance.scatter) / prior.appearance.dof < (
        np.trace(broad.appearance.scatter) / broad.appearance.dof
    )
    assert (prior.shape_variance < broad.shape_variance).all()  # toys vary less than photographs


def test_moment_matching_recovers_a_normal_wishart():
    belief = np.array([1.0, -2.0]), 0.7, 9.0, np.array([[2.0, 0.5], [0.5, 1.0]])
    moments = tuple(moment[None] for moment in NormalWishart(*belief).moments)
    for got, wanted in zip(_closest_normal_wishart(moments), belief, strict=True):
        assert_allclose(got, wanted)


@pytest.mark.parametrize(
    "settings",
    [{"method": "em"}, {"basis": "pca"}, {"n_parts": 0}, {"beam": 10**9}, {"false_alarms": 2}],
)
def test_bad_settings(prior, train, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Constellation(prior, **settings).fit(train)


def test_bad_images(prior, train, model, tmp_path):
    for images in ([], [BLANK], "face.jpg", BLANK):
        with pytest.raises(InputError, match="images must"):
            Constellation(prior).fit(images)
    with pytest.raises(InputError, match=r"absent\.jpg"):
        model.predict([tmp_path / "absent.jpg"])
    with pytest.raises(NotFittedError):
        Constellation(prior).predict(train)
    with pytest.raises(InputError, match=r"categories\[0\] must be a list"):
        learn_prior(["a.jpg", "b.jpg"], train)
    with pytest.raises(InputError, match="two or more"):
        learn_prior([train[:1]], train)
    with pytest.raises(InputError, match="too few"):
        learn_prior([], [np.pad(np.full((9, 9), 255, np.uint8), 100)])


def test_motorbikes_from_three_images(real_data):
    faces, bikes, backgrounds = (
        list_images(real_data / "caltech" / name)[:40:2]
        for name in ("faces", "motorbikes", "background")
    )
    model = Constellation(learn_prior([faces[:8]], backgrounds[:10])).fit(bikes[:3])
    assert auc(model, bikes[3:], backgrounds[10:]) > 0.9
