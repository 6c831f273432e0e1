"""Wherever the maps are, and however often training is interrupted, the model is the same."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partsmodel import InputError, PoseEstimator, _checkpoint
from partsmodel._cluster import Cluster
from partsmodel.datasets import render_backgrounds
from partsmodel.features import hog
from partsmodel.learning import CompactQP
from partsmodel.learning.resources import Resources
from partsmodel.pose.store import Store

pytestmark = pytest.mark.filterwarnings("ignore:the memory budget of 1 MB is too small")
SETTINGS = {"tol": 0.5, "copies": 2, "n_jobs": 1}


@pytest.fixture(scope="module")
def data(signers):
    return signers.subset(slice(6))


@pytest.fixture(scope="module", params=["mixture", "limbs"])
def case(request, data):
    """A function that trains in some other way, and checks that the model is the same."""
    backgrounds = render_backgrounds(1, size=(120, 144))
    usual = PoseEstimator(request.param, **SETTINGS).fit(data, backgrounds=backgrounds)

    def train(progress=None, checkpoint=None, **resources):
        other = PoseEstimator(request.param, **SETTINGS | resources)
        other.fit(data, backgrounds=backgrounds, progress=progress, checkpoint=checkpoint)
        assert other.learner_.objective_ == usual.learner_.objective_
        assert other.learner_.lower_bound_ == usual.learner_.lower_bound_
        assert other.predictor_.calibration.threshold == usual.predictor_.calibration.threshold
        assert_array_equal(other.learner_.coef_, usual.learner_.coef_)

    return train


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(_checkpoint, "PAUSE", 0)
    monkeypatch.setattr(_checkpoint, "THRIFT", 0)


def at(stage, action):
    """A progress callback that acts once, in this stage."""
    done = []

    def progress(now):
        if now.stage == stage and not done:
            done.append(action())

    progress.done = done
    return progress


def interrupt():
    raise KeyboardInterrupt


def test_spilling_and_resuming_on_more_threads(case, tmp_path, monkeypatch, eager):
    spill, spilled, stages = Store._spill, set(), set()

    def noting(store, segment, writable=False):
        spilled.add("working sets" if writable else "maps")
        spill(store, segment, writable)

    monkeypatch.setattr(Store, "_spill", noting)
    path = tmp_path / "progress"
    with pytest.raises(KeyboardInterrupt):
        case(at("training, sweep 2", interrupt), path)
    assert not spilled and path.exists()
    case(lambda now: stages.add(now.stage), path, memory="1MB", spill_dir=tmp_path, n_jobs=2)
    assert spilled == {"maps", "working sets"} and not os.listdir(tmp_path)
    assert not stages & {"trial, sweep 1", "training, sweep 1"} and "training, sweep 2" in stages


def test_a_cluster_that_loses_a_worker_and_then_resumes(case, client, tmp_path, eager):
    def kill():
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    killer, stopper = at("training, sweep 1", kill), at("training, sweep 3", interrupt)
    with pytest.raises(KeyboardInterrupt):
        case(lambda now: killer(now) or stopper(now), tmp_path / "progress", scheduler=client)
    assert killer.done
    case(None, tmp_path / "progress", scheduler=client, memory="1MB")


def test_only_the_cells_of_labels_come_back_and_each_once(data, client):
    estimator = PoseEstimator(**SETTINGS)
    here = estimator.prepare(data)[1].problem()
    subjects, training = estimator.prepare(data, cluster=(cluster := Cluster(client)))
    problem = training.problem()
    assert cluster.received < 1000 and not any(e.scene.features.any() for e in problem.examples)
    remote, truth = subjects.scenes.remote(problem), problem.examples[0].terms[0].truth
    remote.fetch([(0, truth[:, None])])
    twin, whole = problem.examples[0].scene, here.examples[0].scene
    assert twin.graph.squared_norm(truth) == whole.graph.squared_norm(truth)
    assert 0 < cluster.received < whole.features.nbytes / 2
    before = cluster.received
    remote.fetch([(0, truth[:, None])])
    assert cluster.received - before < 1000


def test_a_workers_complaint_is_passed_on(data, client):
    class Spoilt:
        stride, home = 4, os.getpid()

        def __call__(self, image):
            return hog(image, 4) + (0 if os.getpid() == self.home else np.nan)

    with pytest.raises(InputError, match="no NaN"):
        PoseEstimator(features=Spoilt(), scheduler=client, **SETTINGS).fit(data)
    training = PoseEstimator(**SETTINGS).prepare(data)[1]
    with pytest.raises(InputError, match="cannot use a cluster"):
        CompactQP().fit(training.problem(), resources=Resources(remote=object()))


class Gained:
    stride = 4

    def __init__(self, gain):
        self.gain = gain

    def __call__(self, image):
        return self.gain * hog(image, self.stride)


def identity(data, path, backgrounds=None, **settings):
    checkpoint = _checkpoint.Checkpoint(path)

    def stop(now):
        if now.stage != "reading":
            interrupt()

    with pytest.raises(KeyboardInterrupt):
        PoseEstimator(**settings).fit(
            data, backgrounds=backgrounds, progress=stop, checkpoint=checkpoint
        )
    return checkpoint._identity


def test_a_checkpoint_belongs_to_its_data_and_settings(data, tmp_path):
    images, path = [image.copy() for image in data.images], tmp_path / "progress"
    usual = identity(data, path)
    assert usual == identity(replace(data, images=images), path, n_jobs=3, memory="9GB")
    images[3][50, 50, 0] ^= 1
    others = [
        identity(replace(data, images=images), path),
        identity(replace(data, keypoints=data.keypoints + 0.01), path),
        identity(replace(data, visible=~data.visible), path),
        identity(replace(data, crowds=[[0, 1, 1, 5, 5]]), path),
        identity(data, path, backgrounds=images[:1]),
        *(identity(data, path, features=Gained(gain)) for gain in (1, 2)),
    ]
    changes = {"model": "limbs", "learner": "isvm2", "tol": 0.2, "C": 1, "copies": 3}
    changes |= {"random_state": 1, "any_heading": True, "time_limit": 5}
    others += [identity(data, path, **{name: value}) for name, value in changes.items()]
    assert len({usual, *others}) == 1 + len(others)


def test_an_unseeded_run_resumes_with_its_own_seed(data, tmp_path, eager):
    def views():
        checkpoint = _checkpoint.Checkpoint(tmp_path / "progress")
        training = PoseEstimator(copies=1, random_state=None).prepare(data, checkpoint=checkpoint)[
            1
        ]
        return training.problem().examples[0].scene.features

    assert_array_equal(views(), views())
