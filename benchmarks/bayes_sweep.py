"""One sweep of a 10-component Gaussian mixture on 100,000 points, beside two peers, on one thread.

All fit full covariances, and compute the bound every sweep. scikit-learn's model has a joint
Normal-Wishart prior; BayesPy's has separate means and precisions. Each is
compared with the same model here.
"""

import argparse
import time
import warnings

import bayespy.nodes as bp
import numpy as np
from bayespy.inference import VB
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import BayesianGaussianMixture
from threadpoolctl import threadpool_limits

from partsmodel.bayes import (
    Categorical,
    Dirichlet,
    Mixture,
    Model,
    NormalWishart,
    VectorGaussian,
    Wishart,
)

POINTS, COMPONENTS = 100_000, 10


def ours(x, labels, joint):
    dim = x.shape[1]
    choice = Categorical(Dirichlet(np.ones(COMPONENTS)), plates=POINTS).initialize(labels)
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
    choice = bp.Categorical(weights, plates=(POINTS,))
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


def seconds(run, sweeps):
    start = time.perf_counter()
    run(sweeps)
    return time.perf_counter() - start


def per_sweep(run, extra):
    """The difference between a long call and a short one, which leaves out each call's set-up."""
    run(1)
    short, long = (min(seconds(run, n) for _ in range(2)) for n in (1, 1 + extra))
    return (long - short) / extra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dims", nargs="+", type=int, default=[2, 10])
    warnings.simplefilter("ignore", ConvergenceWarning)
    for dim in parser.parse_args().dims:
        rng = np.random.default_rng(0)
        labels = rng.integers(COMPONENTS, size=POINTS)
        x = 4 * rng.normal(size=(COMPONENTS, dim))[labels] + rng.normal(size=(POINTS, dim))
        with threadpool_limits(1):
            for peer, extra in ((scikit_learn, 5), (bayespy, 2)):
                own = per_sweep(ours(x, labels, joint=peer is scikit_learn), 20)
                theirs = per_sweep(peer(x, labels), extra)
                print(
                    f"{dim} dimensions: partsmodel {1000 * own:.1f} ms, "
                    f"{peer.__name__} {1000 * theirs:.0f} ms, ratio {theirs / own:.1f}"
                )


if __name__ == "__main__":
    main()
