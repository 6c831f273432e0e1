"""Sums over plates, and their kernels, against plain broadcasting."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import entropy

from partsmodel.bayes import Categorical
from partsmodel.bayes.plates import quadratic, scatter


@st.composite
def plates(draw):
    """Full plates, then three that broadcast to them."""
    full = draw(st.lists(st.sampled_from([1, 2, 5, 37]), max_size=3))
    parts = [[size if draw(st.booleans()) else 1 for size in full] for _ in range(3)]
    return tuple(full), *(tuple(part[draw(st.integers(0, len(full))) :]) for part in parts)


@settings(max_examples=300)
@given(plates(), st.integers(1, 4))
def test_scatter(shapes, dim):
    source, own, weighted, target = shapes
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(*own, dim)), np.asarray(rng.random(weighted))
    v = np.broadcast_to(np.insert(x, 0, 1, axis=-1), (*source, dim + 1))
    full = weights[..., None, None] * v[..., None] * v[..., None, :]
    padded = (1,) * (len(source) - len(target)) + target
    full = full.sum(tuple(i for i, size in enumerate(padded) if size == 1))
    full = full.reshape(*target, dim + 1, dim + 1)
    expected = full[..., 0, 0], full[..., 0, 1:], full[..., 1:, 1:]
    for got, wanted in zip(scatter(x, source, target, weights), expected, strict=True):
        assert_allclose(np.broadcast_to(got, wanted.shape), wanted, atol=1e-9)


def test_scatter_in_several_chunks():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 1, 7)), rng.random((5000, 3))
    second = scatter(x, (5000, 3), (3,), weights)[2]
    assert_allclose(second, np.einsum("nk,ni,nj->kij", weights, x[:, 0], x[:, 0]))


@settings(max_examples=200)
@given(plates(), st.integers(1, 5))
def test_quadratic(shapes, dim):
    rng = np.random.default_rng(0)
    x, b = (rng.normal(size=(*shape, dim)) for shape in shapes[1:3])
    a = rng.normal(size=(*shapes[3], dim, dim))
    a = a + a.mT
    expected = (x[..., None] * a * x[..., None, :]).sum((-1, -2)) + (b * x).sum(-1)
    assert_allclose(quadratic(x, a, b), expected, atol=1e-10)


@given(st.sampled_from([1, 7, 3000]), st.integers(1, 20), st.sampled_from([1, 1e4]))
def test_softmax(rows, size, scale):
    logits = scale * np.random.default_rng(0).normal(size=(rows, size))
    (weights,), entropies = Categorical(np.full(size, 1 / size)).solve((logits,))
    assert_allclose(weights, softmax(logits, axis=1), atol=1e-14)
    assert_allclose(entropies, entropy(weights, axis=1), atol=1e-12)
