import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Tests that ask for it skip where there is none."""
    if not os.environ.get("PARTSMODEL_DATA"):
        pytest.skip("PARTSMODEL_DATA is not set")
    return Path(os.environ["PARTSMODEL_DATA"])


@pytest.fixture(scope="session")
def signers():
    """A dozen rendered people."""
    from partsmodel.datasets import render_signers

    return render_signers(12, size=(120, 144))


@pytest.fixture(scope="session")
def trained(signers):
    """A small estimator, fitted to `signers`. Tests share it, so they leave it unchanged."""
    from partsmodel import PoseEstimator

    return PoseEstimator(copies=2, n_jobs=1).fit(signers)


@pytest.fixture(scope="session")
def model_file(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    trained.save(path)
    return path
