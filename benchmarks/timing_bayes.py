"""Message passing and the constellation model, for timing.py."""

from functools import partial

import bayespy.nodes as bp
import numpy as np
from bayespy.inference import VB
from sklearn.mixture import BayesianGaussianMixture
from timing_clock import Row, alone, seconds

from partsmodel.bayes import (
    Categorical,
    Constellation,
    Dirichlet,
    Mixture,
    Model,
    NormalWishart,
    VectorGaussian,
    Wishart,
    describe,
    learn_prior,
)
from partsmodel.bayes.toys import toy_images

COMPONENTS = 10


def ours(x, labels, joint):
    dim = x.shape[1]
    choice = Categorical(Dirichlet(np.ones(COMPONENTS)), plates=len(x)).initialize(labels)
    if joint:
        parameters = [NormalWishart(np.zeros(dim), 0.01, dim, np.eye(dim), plates=COMPONENTS)]
    else:
        means = VectorGaussian(np.zeros(dim), 0.01, plates=COMPONENTS)
        parameters = [means, Wishart(dim, np.eye(dim), plates=COMPONENTS)]
    model = Model(Mixture(choice, VectorGaussian, *parameters).observe(x))
    return lambda sweeps: model.fit(sweeps, tol=0)


def bayespy(x, labels):
    dim = x.shape[1]
    weights = bp.Dirichlet(np.ones(COMPONENTS))
    choice = bp.Categorical(weights, plates=(len(x),))
    means = bp.Gaussian(np.zeros(dim), 0.01 * np.eye(dim), plates=(COMPONENTS,))
    precisions = bp.Wishart(dim, np.eye(dim), plates=(COMPONENTS,))
    data = bp.Mixture(choice, bp.Gaussian, means, precisions)
    data.observe(x)
    choice.initialize_from_value(labels)
    model = VB(data, means, precisions, weights, choice)
    return lambda sweeps: model.update(repeat=sweeps, tol=-np.inf, verbose=False)


def scikit_learn(x, labels):
    model = BayesianGaussianMixture(
        n_components=COMPONENTS,
        weight_concentration_prior_type="dirichlet_distribution",
        init_params="random_from_data",
        tol=0,
        warm_start=True,
        random_state=0,
    )
    return lambda sweeps: model.set_params(max_iter=sweeps).fit(x)


def per_sweep(run, extra):
    """The difference between a long call and a short one, which leaves out each call's set-up."""
    run(1)
    return (seconds(partial(run, 1 + extra)) - seconds(partial(run, 1))) / extra


def sweep(inputs):
    """All fit full covariances, and compute the bound every sweep.

    scikit-learn's model has a joint Normal-Wishart prior; BayesPy's has separate means and
    precisions. Each is compared with the same model here.
    """
    for n, dim in inputs.sizes((1000, 2), (100_000, 2), (100_000, 10)):
        rng = np.random.default_rng(0)
        labels = rng.integers(COMPONENTS, size=n)
        x = 4 * rng.normal(size=(COMPONENTS, dim))[labels] + rng.normal(size=(n, dim))
        work = f"a sweep of a mixture of {COMPONENTS} Gaussians, {n:,} x {dim}"
        for name, peer, extra in ("scikit-learn", scikit_learn, 5), ("BayesPy", bayespy, 2):
            own = per_sweep(ours(x, labels, joint=peer is scikit_learn), 20)
            yield Row(work, own, name, per_sweep(peer(x, labels), extra))


def constellation(inputs):
    """On made-up categories. bayes_constellation.py has photographs."""
    others = [toy_images(category, 8)[0] for category in (1, 2)]
    learn = partial(learn_prior, others, backgrounds=toy_images(None, 30)[0], n_jobs=1)
    yield alone("`learn_prior`, 46 toy images", learn)
    model, images = Constellation(learn(), n_jobs=1), toy_images(0, 30)[0]
    yield alone("`bayes.describe`, one toy image", partial(describe, images[0]))
    for n in inputs.sizes(3, 30):
        yield alone(f"`Constellation.fit`, {n} toy images", partial(model.fit, images[:n]))
    yield alone("`Constellation.detect`, one toy image", partial(model.detect, images[:1]))


JOBS = sweep, constellation
