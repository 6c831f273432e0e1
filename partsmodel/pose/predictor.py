"""A trained model, ready to predict. Nothing here imports scikit-learn, so it loads quickly."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from partsmodel._checks import real, whole
from partsmodel._cluster import Cluster
from partsmodel._threads import one_blas_thread, ordered_map
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError
from partsmodel.features.pyramid import Pyramid
from partsmodel.pose.calibration import Calibration
from partsmodel.pose.model import Instance, PoseModel
from partsmodel.pose.views import as_pairs

MAX_POSES = 1000  # in one image

Images = Poses | ImageSource | Iterable[ImageSource]
Request = tuple[ImageSource, int]  # and the most poses wanted
Workers = Cluster | int | None  # or a number of threads, as `n_jobs` gives it


@dataclass(frozen=True, eq=False)
class Predictor:
    """A pose's score is above 0 where the subject is taken to be present."""

    skeleton: Skeleton  # the keypoints in the training file's order; its limbs, or the learned tree
    category_id: int
    model: PoseModel
    calibration: Calibration
    parameters: dict[str, Any]  # the estimator's
    training: dict[str, Any]  # the learner's report, and how many instances it had

    def find(
        self, image: ImageSource, max_poses: int = 1, min_score: float = 0, exact: bool = False
    ) -> list[Instance]:
        whole(max_poses, "max_poses", 1, MAX_POSES)
        least = real(min_score, "min_score", -np.inf) + self.calibration.threshold
        pyramid = Pyramid(load_image(image))
        found = self.model.find(pyramid, max_poses, least, self.calibration.sure, bool(exact))
        found = [one for one in found if one.score >= least]
        corner = np.array([pyramid.width, pyramid.height]) - 1
        inside = [(abs(as_pairs(one.points) - corner / 2) <= corner / 2 + 0.5) for one in found]
        return [
            one._replace(visible=one.visible & within.all(axis=1))
            for one, within in zip(found, inside, strict=True)
        ]

    def poses(self, images: list[ImageSource], found: list[list[Instance]]) -> Poses:
        """What `find` gave for each of these images, as one set."""
        instances = [one for some in found for one in some]
        return Poses(
            images,
            self.skeleton,
            np.repeat(np.arange(len(found)), [len(some) for some in found]),
            as_pairs(np.array([one.points for one in instances])).reshape(
                -1, len(self.skeleton.names), 2
            ),
            np.array([one.visible for one in instances]),
            np.array([one.score - self.calibration.threshold for one in instances]),
            np.array([self.calibration.confidence(one) for one in instances]),
            category_id=self.category_id,
        )

    def answer(
        self, request: Request, min_score: float, exact: bool
    ) -> list[Instance] | InputError:
        """What `find` gives, or why the image cannot be read. A request for no poses reads none."""
        source, max_poses = request
        if not max_poses:
            return []
        try:
            image = load_image(source)
        except InputError as error:
            return error
        return self.find(image, max_poses, min_score, exact)

    def search(
        self, requests: Iterable[Request], min_score: float, exact: bool, workers: Workers
    ) -> Iterator[list[Instance] | InputError]:
        """The `answer` to each request, in order. Only a few images are held at a time."""
        real(min_score, "min_score", -np.inf)
        if isinstance(workers, Cluster):
            from partsmodel.pose.remote_search import search_remotely

            yield from search_remotely(workers, self, requests, min_score, exact)
            return
        with one_blas_thread():
            yield from ordered_map(
                lambda one: self.answer(one, min_score, exact), requests, workers
            )

    def predict(
        self,
        images: Images,
        max_poses: int = 1,
        min_score: float = 0,
        workers: Workers = None,
        exact: bool = False,
    ) -> Poses:
        """Up to `max_poses` distinct poses an image, best first. A data set keeps its image ids."""
        sources, most = image_list(images), whole(max_poses, "max_poses", 1, MAX_POSES)
        found = self.search(((image, most) for image in sources), min_score, exact, workers)
        poses = self.poses(sources, list(map(or_raise, found)))
        return replace(poses, image_ids=images.image_ids) if isinstance(images, Poses) else poses

    def predict_each(
        self,
        images: Images,
        max_poses: int,
        min_score: float,
        workers: Workers,
        exact: bool,
    ) -> Iterator[Poses]:
        """The poses of one image after another."""
        most, waiting = whole(max_poses, "max_poses", 1, MAX_POSES), deque[ImageSource]()

        def requests() -> Iterator[Request]:
            for image in each_image(images):
                waiting.append(image)
                yield image, most

        for found in self.search(requests(), min_score, exact, workers):
            yield self.poses([waiting.popleft()], [or_raise(found)])


def or_raise(answer: list[Instance] | InputError) -> list[Instance]:
    if isinstance(answer, InputError):
        raise answer
    return answer


def image_list(images: Images) -> list[ImageSource]:
    return list(each_image(images))


def each_image(images: Images) -> Iterable[ImageSource]:
    """The images of a data set, a list or a stack; one path or one picture counts as a list."""
    if isinstance(images, Poses):
        return images.images
    if isinstance(images, np.ndarray) and images.dtype.kind in "buif":
        single = images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
        if images.ndim < 2:
            raise InputError(f"an array of shape {images.shape} is not an image")
        return [images] if single else images
    if isinstance(images, str) or not isinstance(images, Iterable):
        return [images]
    return images
