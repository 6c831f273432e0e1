"""Reading and writing video, one frame at a time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from partsmodel._files import StrPath, atomic_path
from partsmodel.datasets._problems import warn
from partsmodel.datasets.images import MAX_PIXELS, check_size, load_image
from partsmodel.errors import InputError

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".ogv", ".mxf"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".h264", ".mjpeg", ".mjpg"}
)

# Playlists are not among these: a video file cannot make the reader open anything else.
_DEMUXERS = "mov,avi,matroska,asf,flv,ogg,mxf,mpeg,mpegts,mpegvideo,h264,hevc,m4v,mjpeg,jpeg_pipe"
_MUXERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_DEFAULT_FPS = 25
_SMPTE170M, _LIMITED_RANGE = 6, 1  # FFmpeg's codes for what its RGB conversion produces


def is_video(path: StrPath) -> bool:
    """Whether the name is that of a video file."""
    return Path(path).suffix.lower() in VIDEO_SUFFIXES and not os.path.isdir(path)


class Video:
    """A video file. Iterating decodes it to upright (H, W, 3) uint8 RGB, in constant memory.

    `n_frames` is the count in the file's header, or None. Damage partway through raises
    `InputError` after the frames before it.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        with self._open() as (container, stream):
            average = container.duration and stream.average_rate  # a raw stream has no true one
            self.fps: float = float(average or stream.guessed_rate or _DEFAULT_FPS)
            self.n_frames: int | None = stream.frames or None

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        import av
        from av.video.reformatter import VideoReformatter

        count, converter = 0, VideoReformatter()
        with self._open() as (container, stream):
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            try:
                for frame in container.decode(stream):
                    if frame.format.name.startswith("gray16"):  # may be 12 bits stored in 16
                        pixels: np.ndarray = np.dstack([load_image(frame.to_ndarray())] * 3)
                    else:
                        pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                    yield load_image(np.rot90(pixels, round(frame.rotation / 90)))
                    count += 1
            except (av.FFmpegError, IndexError) as error:
                cause = getattr(error, "strerror", error)
                raise InputError(f"the video is damaged after {count} frames ({cause})") from None
            if not count:
                raise InputError("the video has no frame that can be read")
        if self.n_frames and count < 0.95 * self.n_frames:
            warn(f"{self.path}: the video ends after {count} of its {self.n_frames} frames")

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        import av

        limits = {"protocol_whitelist": "file", "format_whitelist": _DEMUXERS}
        try:
            if not self.path.is_file():
                raise InputError("not a file" if self.path.exists() else "no such file")
            with av.open(f"file:{self.path}", container_options=limits) as container:
                stream: Any = container.streams.best("video")
                if stream is None or stream.codec_context is None:
                    raise InputError("the file holds no video that can be decoded")
                check_size(stream.codec_context.height or 1, stream.codec_context.width or 1)
                yield container, stream
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        except (av.FFmpegError, UnicodeError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"{self.path}: not a video that can be read ({cause})") from None


class VideoWriter:
    """Writes H.264 that browsers play. The file appears when the block ends without an error.

    The first frame sets the size, and later ones are scaled to it. An odd width or height gains
    one pixel, as the codec requires.
    """

    def __init__(self, path: StrPath, fps: float) -> None:
        self.path = Path(path)
        if self.path.suffix.lower() not in _MUXERS or self.path.is_dir():
            raise InputError(f"{path}: a video must be a file ending in {', '.join(_MUXERS)}")
        if not isinstance(fps, Real) or not 0.001 <= float(fps) <= 1e6:
            raise InputError(f"fps must be a number from 0.001 to a million, not {fps!r}")
        self._rate: Fraction = Fraction(float(fps)).limit_denominator(1001)
        self._container: Any = None
        self._stream: Any = None

    def __enter__(self) -> Self:
        self._exits = ExitStack()
        self._exits.enter_context(self._writing())
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)

    def write(self, image: np.ndarray) -> None:
        """Add a frame: any array that `load_image` takes."""
        import av

        if self._container is None:
            raise InputError("a VideoWriter must be used in a with block")
        pixels = load_image(image)
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:
            padding = [(0, height % 2), (0, width % 2), (0, 0)]
            pixels = np.pad(pixels, padding[: pixels.ndim], mode="edge")
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24" if pixels.ndim == 3 else "gray")
        if self._stream is None:
            options = {"crf": "20", "preset": "veryfast"}
            self._stream = self._container.add_stream("libx264", self._rate, options)
            codec = self._stream.codec_context
            codec.width, codec.height, codec.pix_fmt = frame.width, frame.height, "yuv420p"
            codec.colorspace, codec.color_range = _SMPTE170M, _LIMITED_RANGE
        self._container.mux(self._stream.encode(frame))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        import av

        muxer = _MUXERS[self.path.suffix.lower()]
        options = {} if muxer == "matroska" else {"movflags": "+faststart"}
        with atomic_path(self.path) as temporary:
            temporary.touch()
            try:
                with av.open(f"file:{temporary}", "w", muxer, container_options=options) as file:
                    self._container = file
                    yield
                    if self._stream is None:
                        raise InputError(f"{self.path}: a video needs at least one frame")
                    file.mux(self._stream.encode(None))
            except av.FFmpegError as error:
                raise InputError(
                    f"{self.path}: cannot write the video ({error.strerror})"
                ) from None
            finally:
                self._container = self._stream = None
