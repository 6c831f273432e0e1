"""What each step of the constellation model costs from files, and what its beam loses."""

import os
import time
from pathlib import Path

import numpy as np

from partsmodel.bayes import Constellation, describe, learn_prior
from partsmodel.datasets.images import list_images


def timed(label, function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    print(f"{label}: {time.perf_counter() - start:.2f} s")
    return result


root = Path(os.environ["PARTSMODEL_DATA"], "caltech")
faces, *others = (
    list_images(root / n)[::2] for n in ("faces", "motorbikes", "airplanes", "leopards")
)
backgrounds = list_images(root / "background")
prior = timed("prior from 200 images", learn_prior, others, backgrounds[::3], n_jobs=1)
model = Constellation(prior, n_jobs=1)
for count in (50, 1, 6):
    timed(f"fit to {count}", model.fit, faces[:count])
new = faces[10:20] + backgrounds[1:30:3]
timed("scores of 20", model.decision_function, new)
points = [describe(path) for path in new]
narrow, wide = (model.set_params(beam=beam).decision_function(points) for beam in (64, 4096))
print(f"beam 4096 over 64: median {np.median(wide - narrow):.1f}, most {(wide - narrow).max():.1f}")
print(f"faces are {wide[:10].mean() - wide[10:].mean():.0f} above backgrounds")
