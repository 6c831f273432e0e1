import os
from contextlib import contextmanager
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


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes and their scheduler, all on loopback. A killed worker is replaced."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=60)
        yield connected


@pytest.fixture
def full_disk():
    """A context in which no file can grow past some size, as on a disk that is full."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit
