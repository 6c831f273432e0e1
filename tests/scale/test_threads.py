import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from partsmodel import PoseEstimator
from partsmodel._threads import one_blas_thread
from partsmodel.pose.mixture import MixtureModel


def blas_threads():
    """A solver that cvxpy loads brings a BLAS that was built without threads."""
    pools = [pool for pool in threadpool_info() if pool.get("threading_layer") != "disabled"]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no threads to limit")
        yield
        assert blas_threads() == {2}


def test_the_limit_lasts_until_its_last_user_leaves():
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert blas_threads() == {1}


def test_prediction_leaves_the_blas_one_thread(trained, monkeypatch):
    seen = set()
    monkeypatch.setattr(MixtureModel, "find", lambda *given: seen.update(blas_threads()) or [])
    trained.predict([np.zeros((9, 9), np.uint8)])
    assert seen == {1}


def test_training_leaves_the_blas_one_thread(signers):
    def look(now):
        raise KeyboardInterrupt(blas_threads())

    with pytest.raises(KeyboardInterrupt, match=r"^\{1\}$"):
        PoseEstimator().fit(signers, progress=look)
