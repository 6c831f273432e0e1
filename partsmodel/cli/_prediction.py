"""Prediction as a stream: read, find, smooth, draw, write. Only a few frames are held at once."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from partsmodel._checks import real, whole
from partsmodel._threads import ordered_map, thread_count
from partsmodel.cli._inputs import Source
from partsmodel.cli._terminal import Meter, complain
from partsmodel.datasets import (
    ImageSource,
    Poses,
    Video,
    VideoWriter,
    is_video,
    results_writer,
    smooth_poses,
)
from partsmodel.datasets.poses import ImageId
from partsmodel.datasets.smoothing import MAX_WINDOW
from partsmodel.errors import InputError
from partsmodel.pose.drawing import draw_poses, save_picture
from partsmodel.pose.predictor import MAX_POSES, Predictor, Request, Workers

DRAWING_THREADS = 4  # at most


class _Frame(NamedTuple):
    image: ImageSource
    label: str | int
    image_id: ImageId
    overlay: Path | None


class Prediction:
    """One run over many files. A file that cannot be read is reported, and the run goes on."""

    def __init__(
        self,
        predictor: Predictor,
        max_poses: int,
        min_score: float,
        exact: bool,
        smooth: int | None,
        jobs: int,
    ) -> None:
        self.images = self.poses = self.failures = 0
        self._predictor, self._threads = predictor, thread_count(jobs)
        self._max_poses = whole(max_poses, "--max-poses", 1, MAX_POSES)
        self._min_score = real(min_score, "--min-score", -np.inf)
        self._exact = exact
        self._window = None if smooth is None else whole(smooth, "--smooth", 1, MAX_WINDOW)

    def write(
        self,
        sources: list[Source],
        output: Path | None,
        overlays: dict[Path, Path],
        meter: Meter,
        workers: Workers,
    ) -> None:
        """If nothing at all can be read, it exits, and an earlier `output` stays as it was."""
        self._workers = workers
        with ExitStack() as files:
            if output:
                skeleton = self._predictor.skeleton
                results = files.enter_context(results_writer(output, skeleton, self._max_poses))
            for label, poses in self._all(sources, overlays, meter):
                self.poses += len(poses)
                if output:
                    results.write(poses, label)
            if not self.images:
                raise click.exceptions.Exit(1)

    def _all(
        self, sources: list[Source], overlays: dict[Path, Path], meter: Meter
    ) -> Iterator[tuple[str | int, Poses]]:
        given = (source.image_id for source in sources)
        ids = count(1 + max((number for number in given if isinstance(number, int)), default=0))
        for moving, group in groupby(sources, lambda source: is_video(source.path)):
            if moving:
                for path, _ in group:
                    yield from self._video(path, len(sources) == 1, ids, overlays.get(path), meter)
                continue
            frames = [
                _Frame(path, str(path), next(ids) if own is None else own, overlays.get(path))
                for path, own in group
            ]
            for done, (frame, poses, _) in enumerate(self._stream(frames, self._window), 1):
                meter.show("predicting", done, len(frames))
                yield frame.label, poses

    def _video(
        self, path: Path, alone: bool, ids: Iterator[int], overlay: Path | None, meter: Meter
    ) -> Iterator[tuple[str | int, Poses]]:
        try:
            video = Video(path)
        except InputError as error:
            self._fail(error)
            return

        def frames() -> Iterator[_Frame]:
            try:
                for number, pixels in enumerate(video):
                    yield _Frame(
                        pixels, number if alone else f"{path}#{number}", next(ids), overlay
                    )
            except InputError as error:  # the frames before the damage are kept
                self._fail(error)

        window = self._window or (1 if self._max_poses > 1 else None)  # 1 only follows instances
        with ExitStack() as files:
            for done, (frame, poses, picture) in enumerate(self._stream(frames(), window), 1):
                if overlay and picture is not None:
                    if done == 1:
                        film = files.enter_context(VideoWriter(overlay, video.fps))
                    film.write(picture)
                meter.show(path.name, done, video.n_frames)
                yield frame.label, poses

    def _stream(
        self, frames: Iterable[_Frame], window: int | None
    ) -> Iterator[tuple[_Frame, Poses, np.ndarray | None]]:
        """Each frame with its poses, and its overlay if that belongs in a video."""
        asked, answered = deque[_Frame](), deque[_Frame]()

        def requests() -> Iterator[Request]:
            for frame in frames:
                asked.append(frame)
                yield frame.image, self._max_poses

        def found() -> Iterator[Poses]:
            predictor = self._predictor
            for answer in predictor.search(requests(), self._min_score, self._exact, self._workers):
                frame = asked.popleft()
                if isinstance(answer, InputError):
                    self._fail(answer)
                    frame, answer = frame._replace(overlay=None), []
                else:
                    self.images += 1
                answered.append(frame)
                yield replace(predictor.poses([frame.image], [answer]), image_ids=[frame.image_id])

        steadied = smooth_poses(found(), window) if window else found()
        pairs = ((answered.popleft(), poses) for poses in steadied)
        return ordered_map(_draw, pairs, min(self._threads, DRAWING_THREADS))

    def _fail(self, error: InputError) -> None:
        self.failures += 1
        complain(error)


def _draw(pair: tuple[_Frame, Poses]) -> tuple[_Frame, Poses, np.ndarray | None]:
    frame, poses = pair
    if frame.overlay is None:
        return frame, poses, None
    if is_video(frame.overlay):
        return frame, poses, draw_poses(poses)
    save_picture(draw_poses(poses), frame.overlay)
    return frame, poses, None
