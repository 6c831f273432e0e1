"""The mean and precision of a Gaussian: the approximate posterior after each update."""

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from partsmodel.bayes import Gamma, Gaussian, Model

x = np.random.default_rng(0).normal(5, 1, size=6)
mean = Gaussian(0.0, 1e-3, name="mean")
precision = Gamma(1e-3, 1e-3, name="precision").initialize(0.3)
model = Model(Gaussian(mean, precision, plates=len(x)).observe(x))

m, p = np.meshgrid(np.linspace(4, 6.4, 200), np.linspace(0.01, 18, 200))
exact = stats.norm.pdf(x[:, None, None], m, p**-0.5).prod(axis=0)
exact *= stats.norm.pdf(m, 0, 1e3**0.5) * stats.gamma.pdf(p, 1e-3, scale=1e3)
figure = Figure(figsize=(12, 6), layout="constrained")
model.update(mean)
for step, panel in enumerate(figure.subplots(2, 4, sharex=True, sharey=True).flat):
    node = mean if step % 2 else precision
    model.update(node)
    q_mean, q_precision = mean.posterior, precision.posterior
    q = stats.norm.pdf(m, q_mean["mean"], q_mean["variance"] ** 0.5)
    q *= stats.gamma.pdf(p, q_precision["shape"], scale=1 / q_precision["rate"])
    for density, colour in ((exact, "0.6"), (q, "C3")):
        panel.contour(m, p, density / density.max(), [0.1, 0.4, 0.8], colors=colour)
    panel.set_title(f"{node.name} updated: bound {model.bound():.3f}")
figure.suptitle("The exact posterior (grey) and its approximation (red)")
figure.supxlabel("mean")
figure.supylabel("precision")
figure.savefig("bayes_gaussian.png")
print(f"mean {mean.mean:.2f}, precision {precision.mean:.2f}; wrote bayes_gaussian.png")
