import json
import os
import pickle
import signal
import socket
import sys
from copy import copy

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.base import clone

from partsmodel import InputError, PoseEstimator, _cluster
from partsmodel.datasets.images import load_image, portable


def on(scheduler, trained):
    return copy(trained).set_params(scheduler=scheduler)


def test_a_client_or_an_address_gives_the_same_poses(trained, signers, client):
    here = trained.predict(signers, 2, -np.inf)
    for scheduler in client, client.scheduler.address:
        there = on(scheduler, trained).predict(signers, 2, -np.inf)
        for name in "keypoints", "scores", "confidence", "visible", "image_index":
            assert_array_equal(getattr(there, name), getattr(here, name))
    assert client.status == "running" and clone(on(client, trained)).scheduler is client


def test_a_stream_is_read_only_a_little_ahead_and_outlives_a_worker(trained, signers, client):
    read, found = [], []
    frames = (read.append(n) or signers.images[n % 4] for n in range(40))
    for poses in on(client, trained).predict_each(frames, min_score=-np.inf):
        found.append(poses.keypoints[0])
        assert len(read) <= len(found) + 20
        if len(found) == 1:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    here = trained.predict(signers.images[:4], min_score=-np.inf)
    assert_array_equal(found, np.tile(here.keypoints, (10, 1, 1)))


def test_files_travel_as_their_bytes(tmp_path):
    pixels = np.random.default_rng(0).integers(4096, size=(20, 30, 3), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "deep.tif", pixels)
    tifffile.imwrite(tmp_path / "float.tif", pixels / 4096, photometric="rgb")
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "plain.jpg")
    for path in list(tmp_path.iterdir()):
        sent, expected = pickle.dumps(portable(path)), load_image(path)
        path.unlink()
        assert_array_equal(load_image(pickle.loads(sent)), expected)
    (tmp_path / "notes.png").write_text("no picture")
    with pytest.raises(InputError, match=r"notes\.png: not an image"):
        portable(tmp_path / "notes.png")


def test_a_worker_with_other_software_is_refused(trained, signers, client, monkeypatch):
    monkeypatch.setattr(_cluster, "software", lambda: "0" * 64)
    with pytest.raises(InputError, match="another version of partsmodel"):
        on(client, trained).predict(signers)


@pytest.mark.parametrize("scheduler", ["", " ", 8786, True, "nonsense://127.0.0.1:1"])
def test_what_is_no_address_starts_no_cluster(trained, signers, scheduler):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="address"):
        on(scheduler, trained).predict(signers)


def test_a_scheduler_that_does_not_answer(trained, signers, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(_cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours, pytest.raises(ConnectionError, match="no Dask scheduler"):
        ours.bind(("127.0.0.1", 0))
        on(f"tcp://127.0.0.1:{ours.getsockname()[1]}", trained).predict(signers)


def test_without_dask_it_says_what_to_install(trained, signers, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"partsmodel\[dask\]"):
        on("tcp://127.0.0.1:1", trained).predict(signers)


def test_a_model_file_cannot_name_a_scheduler(model_file, tmp_path):
    arrays = dict(np.load(model_file))
    header = json.loads(arrays["header"].tobytes())
    header["parameters"] |= {"scheduler": "tcp://127.0.0.1:1", "spill_dir": "elsewhere"}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "model.npz", **arrays)
    loaded = PoseEstimator.load(tmp_path / "model.npz")
    assert loaded.scheduler is None and loaded.spill_dir is None
