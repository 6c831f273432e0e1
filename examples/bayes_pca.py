"""Bayesian probabilistic PCA finds that 10-dimensional data, a fifth missing, have 3 factors."""

import numpy as np
from matplotlib.figure import Figure

from partsmodel.bayes import Gamma, Gaussian, Linear, Model, VectorGaussian

rng = np.random.default_rng(0)
rows, columns, most = 200, 10, 9
clean = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + 1
missing = rng.random(clean.shape) < 0.2
y = np.where(missing, np.nan, clean + rng.normal(0, 0.5, clean.shape))

relevance = Gamma(1e-3, 1e-3, dim=most)  # a factor whose precision grows is switched off
basis = VectorGaussian(np.zeros(most), relevance, plates=columns)
factors = VectorGaussian(np.zeros(most), 1.0, plates=(rows, 1))
signal = Linear(basis, factors, offset=Gaussian(0.0, 1e-3, plates=columns))
noise = Gamma(1e-3, 1e-3)
Model(Gaussian(signal, noise).observe(y)).fit(max_iter=5000, tol=1e-6)

figure = Figure(figsize=(9, 4), layout="constrained")
left, right = figure.subplots(1, 2)
limit = np.abs(basis.mean).max()
figure.colorbar(left.imshow(basis.mean, cmap="RdBu", vmin=-limit, vmax=limit))
left.set(title="the basis", xlabel="factor", ylabel="column of the data")
right.scatter(clean[missing], signal.mean[missing], s=5)
right.set(title="missing entries", xlabel="true", ylabel="filled in")
figure.savefig("bayes_pca.png")
used = (np.linalg.norm(basis.mean, axis=0) > 0.1).sum()
print(f"{used} of {most} factors remain, noise {noise.mean**-0.5:.2f}; wrote bayes_pca.png")
