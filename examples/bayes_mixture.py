"""A mixture of ten Gaussians switches off those that four clusters do not need."""

import numpy as np
from matplotlib.figure import Figure

from partsmodel.bayes import Categorical, Dirichlet, Mixture, Model, NormalWishart, VectorGaussian

rng = np.random.default_rng(0)
centres = [[-6, 0], [0, 6], [6, 0], [0, -6]]
x = np.vstack([rng.normal(size=(150, 2)) @ rng.normal(np.eye(2), 0.4) + c for c in centres])

weights = Dirichlet(np.full(10, 1e-3))  # a small concentration favours few components
components = NormalWishart(mean=0.0, count=0.01, dof=2, scatter=4 * np.eye(2), plates=10)
choice = Categorical(weights, plates=len(x))
model = Model(Mixture(choice, VectorGaussian, components).observe(x))

figure = Figure(figsize=(12, 4), layout="constrained")
*panels, history = figure.subplots(1, 3)
angles = np.linspace(0, 2 * np.pi, 100)
for panel, stop in zip(panels, [{"max_iter": 1, "tol": 0}, {}], strict=True):
    model.fit(**stop)
    used = np.flatnonzero(weights.mean > 1e-3)
    panel.scatter(*x.T, s=5, c=choice.mean.argmax(axis=1), cmap="tab10", vmin=0, vmax=9)
    for k in used:
        root = np.linalg.cholesky(np.linalg.inv(components.precision[k]))
        panel.plot(
            *(components.mean[k, :, None] + 2 * root @ [np.cos(angles), np.sin(angles)]), "k"
        )
    panel.set(title=f"sweep {len(model.bounds_)}: {len(used)} components", aspect="equal")
history.plot(model.bounds_)
history.set(xlabel="sweep", title="evidence lower bound")
figure.savefig("bayes_mixture.png")
print(f"{len(used)} of 10 components remain; wrote bayes_mixture.png")
