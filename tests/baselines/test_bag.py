import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from partsmodel._core import patches
from partsmodel.baselines import BagOfFeatures, FeatureSets, KernelSVM, Signatures
from partsmodel.baselines.bag import _pack
from partsmodel.baselines.detectors import blob_frames, corner_frames
from partsmodel.errors import InputError
from partsmodel.features.descriptors import describe, grid_frames


@given(st.integers(1, 20), st.integers(1, 200), st.integers(1, 130))
def test_nearest_word(count, words, depth):
    random = np.random.default_rng(count)
    points, vocabulary = (random.random((n, depth), np.float32) for n in (count, words))
    found = np.empty(count, np.intc)
    patches.nearest(points, _pack(vocabulary), found)
    squares = cdist(points, vocabulary, "sqeuclidean")
    np.testing.assert_allclose(squares[np.arange(count), found], squares.min(axis=1), atol=1e-4)


def test_the_pyramid_counts_words_by_region(textures):
    (images, _), _ = textures
    bag = BagOfFeatures(7, sizes=[8], normalize=False).fit(images)
    image, frames = images[0], grid_frames(images[0].shape, 4, [8])
    words = cdist(describe(image, frames, "rootsift"), bag.vocabularies_[0]).argmin(axis=1)
    samples, limits = (frames[:, 1], frames[:, 0], words), [(0, n) for n in (*image.shape, 7)]
    levels = [np.histogramdd(samples, (n, n, 7), limits)[0].ravel() for n in (1, 2, 4)]
    np.testing.assert_array_equal(bag.transform([image])[0], np.concatenate(levels))
    located = np.bincount(bag.locate(image)[1], minlength=21 * 7)
    np.testing.assert_array_equal(located[5 * 7 :], levels[2])
    weighted = np.concatenate([levels[0] / 4, levels[1] / 4, levels[2] / 2]) / len(words)
    np.testing.assert_allclose(bag.set_params(normalize=True).transform([image])[0], weighted, 1e-6)


def test_paths_arrays_generators_and_threads_agree(textures, tmp_path):
    (images, _), _ = textures
    paths = [tmp_path / f"{i}.png" for i in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    channels = [("dense", "sift"), ("blobs", "hog"), ("corners", "colour")]
    bag = BagOfFeatures(5, channels=channels, max_side=44, n_jobs=1)
    expected = bag.fit_transform(images)
    assert expected.shape == (18, len(bag.get_feature_names_out()))
    np.testing.assert_allclose(expected.reshape(18, 3, -1).sum(axis=2), 1, 1e-5)
    bag.set_params(n_jobs=3)
    for source in paths, np.array(paths, str), iter(images), [image / 255 for image in images]:
        np.testing.assert_array_equal(bag.fit_transform(source), expected)


def test_streaming_holds_few_images(textures):
    bag = BagOfFeatures(4, n_jobs=2).fit(textures[0][0])
    made = []

    def frames():
        for _ in range(60):
            image = np.zeros((20, 20), np.uint8)
            made.append(weakref.ref(image))
            yield image

    assert max(sum(ref() is not None for ref in made) for _ in bag.stream(frames())) < 12


def test_the_defaults_classify_textures(textures):
    assert make_pipeline(BagOfFeatures(), KernelSVM()).fit(*textures[0]).score(*textures[1]) == 1


def test_grid_search(textures):
    grid = {"bagoffeatures__n_words": [1, 9], "kernelsvm__kernel": ["chi2", "intersection"]}
    pipeline = make_pipeline(BagOfFeatures(levels=0, sizes=[16]), KernelSVM())
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*textures[0])
    assert search.best_params_["bagoffeatures__n_words"] == 9


@pytest.mark.parametrize(
    ("transformer", "kernel"), [(FeatureSets(), "pyramid_match"), (Signatures(4), "emd")]
)
def test_sets_go_through_pipelines(textures, transformer, kernel):
    assert make_pipeline(transformer, KernelSVM(kernel)).fit(*textures[0]).score(*textures[1]) == 1


def test_a_signature_keeps_the_mean(textures):
    images = textures[1][0][:2]
    signature, vectors = (t.fit_transform(images)[0] for t in (Signatures(5), FeatureSets(32)))
    np.testing.assert_allclose(signature[:, 0] @ signature[:, 1:], vectors.mean(axis=0), atol=1e-3)


def test_flat_and_tiny_images_are_described():
    images = [np.zeros((1, 1), np.uint8), np.full((30, 2, 3), 9, np.uint8)]
    rows = BagOfFeatures(50, channels=[("blobs", "sift")]).fit_transform(images)
    np.testing.assert_allclose(rows.sum(axis=1), 1)
    assert [len(vectors) for vectors in FeatureSets().fit_transform(images)] == [1, 2]
    assert all(np.isclose(s[:, 0].sum(), 1) for s in Signatures().fit_transform(images))


def test_detectors_find_a_blob_at_its_scale_and_the_corners_of_a_square():
    y, x = np.mgrid[:80, :90]
    for sigma in 2, 4, 6:
        blob = 200 * np.exp(-((x - 50) ** 2 + (y - 35) ** 2) / (2 * sigma**2))
        assert blob_frames(blob)[0].tolist() == [50, 35, 8 * sigma]
    frames = corner_frames(200 * ((abs(x - 45) < 20) & (abs(y - 40) < 20)))
    finest = frames[frames[:, 2] == 12, :2]
    assert len(finest) == 4
    assert np.abs(np.abs(finest - [45, 40]) - 19).max() <= 2


@pytest.mark.parametrize(
    ("settings", "images", "message"),
    [
        ({}, "photo.jpg", "list of images"),
        ({}, np.zeros((9, 9, 3)), "one colour image"),
        ({}, [], "no images"),
        ({}, ["missing.jpg"], "missing.jpg"),
        ({"n_words": 0}, None, "n_words"),
        ({"sizes": 16}, None, "sizes"),
        ({"sizes": [10]}, None, "patch size"),
        ({"channels": ("dense", "sift")}, None, "pair"),
        ({"channels": [("dense", "surf")]}, None, "surf"),
    ],
)
def test_mistakes(textures, settings, images, message):
    with pytest.raises(InputError, match=message):
        BagOfFeatures(**settings).fit(textures[0][0] if images is None else images)


def test_the_published_settings_on_scenes(real_data):
    splits = [sorted(real_data.glob(f"scenes15/{split}/*/*.jpg")) for split in ("train", "test")]
    train, test = [(paths, [path.parent.name for path in paths]) for paths in splits]
    bag = BagOfFeatures(200, channels=[("dense", "sift")], step=8, sizes=[16])
    assert make_pipeline(bag, KernelSVM("intersection")).fit(*train).score(*test) > 0.77
