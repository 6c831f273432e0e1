import contextlib
import errno
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partsmodel import InputError
from partsmodel.pose import model_file as files
from partsmodel.pose.model_file import load_model, save_model


@pytest.fixture(scope="module")
def arrays(model_file):
    with np.load(model_file, allow_pickle=False) as archive:
        return dict(archive)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "other.npz"


def header_of(arrays):
    return json.loads(arrays["header"].tobytes())


def write(path, arrays, header=None):
    text = json.dumps(header or header_of(arrays))
    np.savez(path, **arrays | {"header": np.frombuffer(text.encode(), np.uint8)})
    return path


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_model(path)
    assert str(caught.value).startswith(f"{path}: ") and "\n" not in str(caught.value)
    return str(caught.value)


def refused_or_usable(path, image):
    with contextlib.suppress(InputError):
        predictor = load_model(path)
        poses = predictor.predict([image[::2, ::2]], 1, -np.inf, 1)
        assert np.isfinite(poses.keypoints).all()


def test_it_holds_only_plain_arrays_and_json(arrays, signers):
    assert {array.dtype.kind for array in arrays.values()} <= set("buif")
    header = header_of(arrays)
    assert (header["format"], header["version"]) == ("partsmodel", files.VERSION)
    assert header["keypoints"] == list(signers.skeleton.names)


def test_any_name_will_do(trained, tmp_path):
    save_model(trained.predictor_, tmp_path / "new" / "mouse")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["mouse"]
    assert load_model(tmp_path / "new" / "mouse").skeleton == trained.skeleton_


def test_a_shipped_model_loads_by_name(model_file, trained, tmp_path, monkeypatch):
    shutil.copy(model_file, tmp_path / "some-body.npz")
    monkeypatch.setattr(files, "SHIPPED", tmp_path)
    assert load_model("some-body").skeleton == trained.skeleton_
    assert "no such" in refusal("no-body")


@pytest.mark.parametrize("share", [0, 1e-5, 0.01, 0.5, 0.999])
def test_truncated(model_file, path, share):
    data = model_file.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    assert "cut short" in refusal(path) or share < 0.01


def test_foreign(path, arrays):
    path.write_text("a,b\n1,2\n")
    assert "not a partsmodel model" in refusal(path)
    np.savez(path, weights=np.zeros(3))
    assert "not a partsmodel model" in refusal(path)
    assert "not a partsmodel model" in refusal(write(path, arrays, {"format": "other"}))
    assert "no such" in refusal(path.parent)


def test_newer(path, arrays):
    header = header_of(arrays) | {"version": files.VERSION + 1, "kind": "unheard of"}
    assert "upgrade" in refusal(write(path, arrays, header))


def test_pickled_objects_are_refused(path, arrays):
    assert "damaged" in refusal(write(path, arrays | {"extra": np.array([{}], object)}))


def test_the_size_limit(model_file, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    assert "limit" in refusal(model_file)


def test_nan_weights(path, arrays):
    assert "NaN" in refusal(write(path, arrays | {"weights": arrays["weights"] * np.nan}))


@given(data=st.data())
def test_changed_bytes(model_file, path, signers, data):
    content = bytearray(model_file.read_bytes())
    content[data.draw(st.integers(-4000, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    refused_or_usable(path, signers.images[0])


@settings(max_examples=120)
@given(data=st.data())
def test_changed_settings(arrays, path, signers, data):
    header = header_of(arrays)
    holder = data.draw(st.sampled_from([header, header["model"]]))
    while True:
        key = data.draw(
            st.sampled_from(list(holder if isinstance(holder, dict) else range(len(holder))))
        )
        if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.booleans())):
            break
        holder = holder[key]
    holder[key] = data.draw(
        st.sampled_from([None, -1, 0, 1, 3, 0.5, 10**6, 1e300, "", [], [0], {}])
    )
    refused_or_usable(write(path, arrays, header), signers.images[0])


@settings(max_examples=120)
@given(data=st.data())
def test_changed_arrays(arrays, path, signers, data):
    name = data.draw(st.sampled_from(sorted(arrays.keys() - {"header"})))
    old = arrays[name]
    fills = [np.full(old.shape, value) for value in (0, -1, 10**4, -(2**31), 1e29, np.nan)]
    new = data.draw(st.sampled_from([old[1:], old[:0], old[None], old.T, old.astype("U1"), *fills]))
    refused_or_usable(write(path, arrays | {name: new}), signers.images[0])


def test_a_failed_write_keeps_the_old_file(trained, tmp_path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model.npz"
    path.write_text("old")
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(OSError, match=r"model\.npz"):
        trained.save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
