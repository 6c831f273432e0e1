import tracemalloc

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

from partsmodel.datasets import Video, VideoWriter, is_video
from partsmodel.errors import InputError


def picture(time, height=48, width=64):
    y, x = np.mgrid[:height, :width]
    return np.dstack([200 * x // width, 200 * y // height, 0 * x + 20 * time % 250]).astype(
        np.uint8
    )


def record(path, frames, fps=25):
    with VideoWriter(path, fps) as writer:
        for frame in frames:
            writer.write(frame)
    return path


@pytest.mark.parametrize("name", ["a.mp4", "b:c é%d.mov", "a.mkv"])
def test_frames_come_back(tmp_path, name):
    frames = [picture(time) for time in range(10)]
    video = Video(record(tmp_path / name, frames, 30000 / 1001))
    assert video.fps == pytest.approx(29.97, abs=0.01)
    assert video.n_frames == (None if name.endswith("mkv") else 10)
    for _ in range(2):
        assert np.abs(np.array(list(video), int) - frames).mean() < 3


@pytest.mark.parametrize(
    ("name", "codec", "stored"),
    [
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.avi", "rawvideo", "gray"),
        ("a.mkv", "ffv1", "gray16le"),
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.mts", "libx264", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
    ],
)
def test_what_cameras_write(tmp_path, name, codec, stored):
    grey = picture(0)[..., 0]
    pixels, kind = (grey.astype(np.uint16) * 16, stored) if "16" in stored else (grey, "gray")
    with av.open(tmp_path / name, "w") as container:
        container.metadata["title"] = "cafe"
        stream = container.add_stream(codec, 30, width=64, height=48, pix_fmt=stored)
        for _ in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format=kind)))
        container.mux(stream.encode(None))
    latin = (tmp_path / name).read_bytes().replace(b"cafe", "café".encode("latin-1"))
    (tmp_path / name).write_bytes(latin)
    video = Video(tmp_path / name)
    frames = np.array(list(video), int)
    assert (frames.shape, video.fps) == ((12, 48, 64, 3), 30)
    assert np.abs(frames - grey[..., None]).mean() < 2


def test_odd_and_mixed_sizes_in_a_form_that_browsers_play(tmp_path):
    path = record(tmp_path / "a.mp4", [picture(0, 31, 45), picture(1)[..., 0], picture(2, 9, 9)])
    assert [frame.shape for frame in Video(path)] == [(32, 46, 3)] * 3
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize(
    ("matrix", "turns"), [((0, 1, -1, 0), -1), ((-1, 0, 0, -1), 2), ((0, -1, 1, 0), 1)]
)
def test_rotation_is_honoured(tmp_path, matrix, turns):
    def packed(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 1 << 14]) << 16).astype(">i4").tobytes()

    path = record(tmp_path / "a.mp4", [picture(0)])
    (stored,) = Video(path)
    start, mark, rest = path.read_bytes().partition(b"tkhd")
    path.write_bytes(start + mark + rest.replace(packed(1, 0, 0, 1), packed(*matrix), 1))
    (upright,) = Video(path)
    assert_allclose(upright, np.rot90(stored, turns))
    assert upright.flags.c_contiguous


def test_copying_keeps_no_frames(tmp_path):
    source = record(tmp_path / "a.mp4", (picture(time, 95, 127) for time in range(100)))
    tracemalloc.start()
    record(tmp_path / "b.mp4", (frame.copy() for frame in Video(source)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 96 * 128 * 3


def test_a_cut_video_gives_its_first_frames_and_says_so(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(30, 48, 64), dtype=np.uint8)
    path = record(tmp_path / "a.mp4", noise)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(InputError, match=r"a\.mp4: the video is damaged after"):
        frames.extend(Video(path))
    assert 5 < len(frames) < 30


def test_what_is_not_a_video(write, tmp_path):
    record(tmp_path / "real.mp4", [picture(0)])
    for content in "words", "ffconcat version 1.0\nfile real.mp4\n":
        with pytest.raises(InputError, match=r"a\.mp4: not a video"):
            Video(write("a.mp4", content))
    with pytest.raises(InputError, match="no such file"):
        Video(tmp_path / "b.mp4")
    assert is_video("a.MOV") and not is_video("a.png")


def test_a_failure_leaves_the_old_file(write):
    path = write("a.mp4", "old")
    for frames, message in ([picture(0), np.zeros(3)], "shape"), ([], "at least one frame"):
        with pytest.raises(InputError, match=message):
            record(path, frames)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "fps"), [("a.gif", 25), ("a.mp4", 0), ("a.mp4", float("nan"))])
def test_bad_settings(tmp_path, name, fps):
    with pytest.raises(InputError, match="must be"):
        VideoWriter(tmp_path / name, fps)
