import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from partsmodel.baselines import PLSA, BagOfFeatures, draw_topics
from partsmodel.errors import InputError


def corpus(seed, topics=3, images=60, words=50):
    random = np.random.default_rng(seed)
    components = random.dirichlet(np.full(words, 0.1), topics)
    mixtures = random.dirichlet(np.full(topics, 0.2), images)
    return random.multinomial(500, mixtures @ components), mixtures, components


@given(
    st.integers(1, 70),
    st.integers(2, 600),
    st.sampled_from([1, 3, 8, 17, 33, 70]),
    st.sampled_from([0.05, 0.2, 1]),
)
def test_a_step_is_textbook_em(images, words, topics, density):
    random = np.random.default_rng(words)
    counts = random.integers(1, 9, (images, words)) * (random.random((images, words)) < density)
    counts[:, 0] += 1
    before, after = (PLSA(topics, max_iter=n, tol=0).fit(counts) for n in (1, 2))
    joint = before.mixtures_[:, :, None] * before.components_
    expected = counts[:, None] * joint / joint.sum(axis=1, keepdims=True)
    by_image, by_word = expected.sum(axis=2), expected.sum(axis=0)
    np.testing.assert_allclose(after.mixtures_, by_image / by_image.sum(1)[:, None], 1e-4, 1e-9)
    np.testing.assert_allclose(after.components_, by_word / by_word.sum(1)[:, None], 1e-4, 1e-9)
    likelihood = xlogy(counts, after.mixtures_ @ after.components_).sum()
    assert after.log_likelihoods_[-1] == pytest.approx(likelihood, abs=1e-6 * counts.sum())


def test_the_likelihood_never_falls_when_worked_out_afresh():
    counts = corpus(0)[0]
    fits = [PLSA(5, max_iter=n, tol=0).fit(counts) for n in range(1, 41)]
    assert fits[-1].n_iter_ == 40
    assert (np.diff([xlogy(counts, f.mixtures_ @ f.components_).sum() for f in fits]) > 0).all()
    assert (np.diff(PLSA(3, max_iter=3000, tol=0).fit(counts).log_likelihoods_) >= 0).all()


def test_topics_are_recovered_and_new_images_folded_in():
    counts, mixtures, components = corpus(1, images=120)
    model = PLSA(3).fit(counts[:80])
    order = linear_sum_assignment(components @ model.components_.T, maximize=True)[1]
    np.testing.assert_allclose(model.components_[order], components, atol=0.02)
    folded = model.transform(counts[80:])
    np.testing.assert_allclose(folded[:, order], mixtures[80:], atol=0.08)
    np.testing.assert_array_equal(model.predict(counts[80:]), folded.argmax(axis=1))
    joint = folded[:, :, None] * model.components_
    np.testing.assert_array_equal(model.word_topics(counts[80:]), joint.argmax(axis=1))
    assert model.score(counts[80:]) == pytest.approx(xlogy(counts[80:], joint.sum(1)).sum(), 1e-5)


@pytest.mark.parametrize("words", [10, 900])
def test_storage_units_and_threads_change_nothing(words):
    counts = corpus(2, words=words)[0]
    counts[3] = 0
    expected = PLSA(3, n_jobs=1).fit(counts)
    np.testing.assert_allclose(expected.mixtures_[3], 1 / 3)
    for form in sparse.coo_matrix(counts), np.asfortranarray(counts), counts * 2.0**-80:
        np.testing.assert_array_equal(PLSA(3, n_jobs=3).fit(form).components_, expected.components_)


def test_an_unseen_word_and_an_empty_image_fold_in():
    model = PLSA(2).fit([[5, 0, 0], [0, 5, 0]])
    assert np.isfinite(model.score([[0, 0, 3]]))
    np.testing.assert_allclose(model.transform([[0, 0, 0]]), 0.5)
    with pytest.raises(InputError, match="zero"):
        PLSA(2).fit(np.zeros((3, 3)))


def test_words_are_drawn_in_their_topic_s_colour(textures):
    (images, _), _ = textures
    bag = BagOfFeatures(6, levels=0, sizes=[8], max_side=80)
    model = PLSA(3).fit(bag.fit_transform(images))
    halves = [images[0][:40, :40], images[-1][:40, :40]]
    picture = np.asarray(draw_topics(np.kron(np.hstack(halves), np.ones((3, 3), "u1")), bag, model))
    assert picture.shape == (120, 240, 3)
    topics = model.predict(bag.transform(halves))
    colours = colormaps["tab10"](range(3), bytes=True)[:, :3]
    assert topics[0] != topics[1]
    assert [cdist(picture[60, [x]], colours).argmin() for x in (60, 180)] == topics.tolist()
