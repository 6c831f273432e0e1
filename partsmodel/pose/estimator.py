"""Training and prediction, by scikit-learn's conventions."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from partsmodel._checkpoint import Checkpoint
from partsmodel._checks import real, whole
from partsmodel._cluster import Cluster, connect
from partsmodel._files import StrPath
from partsmodel._threads import one_blas_thread, thread_count
from partsmodel.datasets import Poses, Skeleton, check_images, list_images
from partsmodel.errors import InputError
from partsmodel.features.maps import Features
from partsmodel.learning import ISVM1, ISVM2, DualDecomposition
from partsmodel.learning.base import Learner
from partsmodel.learning.problems import Problem
from partsmodel.pose import fitting, metrics
from partsmodel.pose.anatomy import study
from partsmodel.pose.calibration import Outcome, calibrate
from partsmodel.pose.model import Progress, Reporter
from partsmodel.pose.model_file import load_model, save_model
from partsmodel.pose.predictor import Images, Predictor, image_list
from partsmodel.pose.remote_scenes import RemoteScenes
from partsmodel.pose.scenes import Scenes
from partsmodel.pose.store import Store
from partsmodel.pose.training_set import Training, TrainingSet

if TYPE_CHECKING:
    from distributed import Client

LEARNERS = {"dual": DualDecomposition, "isvm1": ISVM1, "isvm2": ISVM2}
MODELS = {"mixture": "MixtureTraining", "limbs": "LimbsTraining"}
TRIAL_TOL, TRIAL_VISITS = 0.2, 600
RESOURCES = ("n_jobs", "memory", "spill_dir", "scheduler")  # the model depends on none of them


class PoseEstimator(BaseEstimator):
    """Learns to find an object's keypoints from annotated images.

    model         "mixture" (mixtures of parts, the more accurate) or "limbs" (oriented rectangles)
    learner       "dual", "isvm1", "isvm2", or a learner from `partsmodel.learning`, whose own
                  C, tol, time limit and threads are replaced by those here
    tol           the relative gap to the optimum at which training stops; the limbs model
                  goes on to a fifth of it
    C             the weight of each training term; by default it follows from their number
    copies        turned, resized and mirrored views of each instance; by default from the data
    any_heading   whether the subject may face any way in the picture; by default from the data
    features      your own (see `partsmodel.features.Features`) in place of HOG and skin
    max_poses     the most instances that `predict` returns for an image
    time_limit    seconds after which the learner makes its last sweep
    n_jobs        threads; all cores by default. The result does not depend on it
    random_state  seeds the copies
    memory        the most that the whole process may hold while it trains, in bytes or as "2GB";
                  past it, feature maps spill to disk. By default it may grow by half of the free
                  memory, or by 4 GB if that is less
    spill_dir     the folder for that; by default TMPDIR, or /var/tmp
    scheduler     a Dask scheduler's address or a `Client`, to train and predict on its workers

    After `fit`, `learner_` reports the objective, its lower bound and why training stopped, and
    `skipped_` lists the rows of the data that could not be used. `training_` sums both up, and
    is kept in the model file.
    """

    def __init__(
        self,
        model: str = "mixture",
        learner: str | Learner = "dual",
        tol: float = 0.1,
        *,
        C: float | None = None,
        copies: int | None = None,
        any_heading: bool | None = None,
        features: Features | None = None,
        max_poses: int = 1,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        memory: int | str | None = None,
        spill_dir: StrPath | None = None,
        scheduler: "str | Client | None" = None,
    ) -> None:
        self.model = model
        self.learner = learner
        self.tol = tol
        self.C = C
        self.copies = copies
        self.any_heading = any_heading
        self.features = features
        self.max_poses = max_poses
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.memory = memory
        self.spill_dir = spill_dir
        self.scheduler = scheduler

    def __sklearn_clone__(self) -> Self:
        """A clone shares the client, which cannot be copied."""
        given = self.get_params(deep=False)
        return type(self)(
            **{k: v if k == "scheduler" else clone(v, safe=False) for k, v in given.items()}
        )

    def fit(
        self,
        X: Poses | Images,
        y: Iterable[ArrayLike] | None = None,
        *,
        skeleton: Skeleton | Iterable[tuple[int, int]] | None = None,
        backgrounds: Images | None = None,
        progress: Reporter | None = None,
        checkpoint: StrPath | Checkpoint | None = None,
    ) -> Self:
        """Train on a data set, or on images `X` with keypoints `y` as `Poses.from_arrays` takes.

        `backgrounds` are images without the subject, or a folder of them. `progress` is called
        often, with a `Progress`. `checkpoint` names a file that records how far training has got:
        after an interruption, the same call resumes from it. It is removed on success.
        """
        data = _as_poses(X, y, skeleton)
        with ExitStack() as stack:
            if not isinstance(checkpoint, Checkpoint):  # else its owner says what success is
                checkpoint = stack.enter_context(Checkpoint(checkpoint))
            cluster = stack.enter_context(connect(self.scheduler))
            stack.enter_context(one_blas_thread())
            self._fit(*self.prepare(data, backgrounds, progress, checkpoint, cluster))
        return self

    def _fit(self, subjects: TrainingSet, training: Training) -> None:
        data, anatomy = subjects.data, subjects.anatomy
        used = np.delete(anatomy.rows, training.skipped)
        self.skipped_ = np.setdiff1d(np.arange(len(data)), used)
        if len(self.skipped_):
            warnings.warn(
                f"skipped {len(self.skipped_)} of {len(data)} instances, with too few keypoints "
                "or a shape out of the model's reach",
                stacklevel=3,
            )
        trial = self._trial(subjects, training)
        self.learner_ = learner = self._learner(self.tol * training.tol_share)
        problem = training.problem()
        self._learn(learner, subjects, training, problem, "training")
        model = training.model(learner.coef_, learner.intercept_)
        images = np.unique(subjects.image_index)
        final = fitting.outcome(
            subjects, model, fitting.true_score(learner, problem), images, fitting.HELD_OUT // 4
        )
        calibration = calibrate(trial, final, fitting.background_scores(subjects, model))
        counts = {"instances": len(used), "skipped": len(self.skipped_)}
        parameters = self.get_params(deep=False) | dict.fromkeys(["features", *RESOURCES])
        parameters["learner"] = next(
            (name for name, kind in LEARNERS.items() if isinstance(learner, kind)), "dual"
        )
        self.predictor_ = Predictor(
            Skeleton(data.skeleton.names, data.skeleton.edges or tuple(anatomy.edges)),
            data.category_id,
            model,
            calibration,
            parameters,
            counts | {"reached": training.reached} | _summary(learner),
        )

    def prepare(
        self,
        data: Poses,
        backgrounds: Images | None = None,
        progress: Reporter | None = None,
        checkpoint: Checkpoint | None = None,
        cluster: Cluster | None = None,
    ) -> tuple[TrainingSet, Training]:
        """Check everything and build the training examples, without learning from them."""
        if self.model not in MODELS:
            raise InputError(f"model must be one of {', '.join(MODELS)}, not {self.model!r}")
        self._learner(real(self.tol, "tol"))
        for name, low in ("C", 1e-12), ("time_limit", 0):
            if getattr(self, name) is not None:
                real(getattr(self, name), name, low, 1e12)
        for name, least in ("copies", 1), ("random_state", 0), ("max_poses", 1):
            if getattr(self, name) is not None:
                whole(getattr(self, name), name, least)
        if self.features is not None:
            whole(getattr(self.features, "stride", None), "the features' stride", 1, 64)
        if not len(data):
            raise InputError("there are no annotated instances to train on")
        store, threads = Store(self.memory, self.spill_dir), thread_count(self.n_jobs)
        check_images(data)

        def report(now: Progress) -> None:
            store.check()
            if progress:
                progress(now)

        subjects = TrainingSet(
            data,
            study(data, self.any_heading),
            _background_images(backgrounds),
            self.features,
            threads,
            report,
            RemoteScenes(store, cluster) if cluster else Scenes(store, threads),
            checkpoint or Checkpoint(None),
        )
        if subjects.checkpoint.path:
            subjects.checkpoint.open(fitting.identity(subjects, self._settings()))
        seed = self.random_state
        if seed is None:
            seed = int(
                subjects.checkpoint.result(
                    "seed", lambda: np.random.default_rng().integers(2**62, size=())
                )
            )
        kind = getattr(import_module(f"partsmodel.pose.{self.model}_training"), MODELS[self.model])
        return subjects, kind(subjects, self.copies, seed)

    def _settings(self) -> dict[str, Any]:
        """Those that the model depends on, but for the features."""
        learner = self._learner(self.tol).get_params().items()
        settings = self.get_params(deep=False) | {
            f"learner {k}": v for k, v in learner if k != "n_jobs"
        }
        settings["learner"] = type(self._learner(self.tol)).__qualname__
        return {k: v for k, v in settings.items() if k not in ("features", "max_poses", *RESOURCES)}

    def _learner(self, tol: float) -> Learner:
        if isinstance(self.learner, Learner):
            learner = clone(self.learner)
        elif isinstance(self.learner, str) and self.learner in LEARNERS:
            learner = LEARNERS[self.learner]()
        else:
            raise InputError(f"learner must be one of {', '.join(LEARNERS)}, not {self.learner!r}")
        settings = {"tol": tol, "time_limit": self.time_limit, "n_jobs": self.n_jobs}
        return learner.set_params(
            **{k: v for k, v in settings.items() if k in learner.get_params()}
        )

    def _learn(
        self,
        learner: Learner,
        subjects: TrainingSet,
        training: Training,
        problem: Problem,
        stage: str,
    ) -> None:
        learner.C = training.default_C(problem)
        if self.C is not None:  # a trial on fewer terms keeps the same total weight
            learner.C *= self.C / training.default_C(training.problem())
        learner.fit(
            problem,
            lambda now: subjects.report(
                Progress(f"{stage}, sweep {now.sweep}", now.done, now.total, now.gap, now.certified)
            ),
            resources=subjects.resources(problem, resumable=stage == "training"),
        )

    def _trial(self, subjects: TrainingSet, training: Training) -> Outcome:
        """Train a quick model without some runs of images, and see how it does on those."""
        instances = np.delete(np.arange(len(subjects.image_index)), training.skipped)
        images = np.unique(subjects.image_index[instances])
        held_out = images[np.arange(len(images)) * 16 // len(images) % 4 == 2]
        if len(images) < 5:
            held_out = images
        else:
            instances = instances[~np.isin(subjects.image_index[instances], held_out)]
        problem = training.problem(instances)
        sweeps = max(TRIAL_VISITS // len(problem.terms), 4)
        tol = TRIAL_TOL * training.tol_share
        learner = DualDecomposition(tol=tol, max_sweeps=sweeps, n_jobs=self.n_jobs)

        def learn() -> np.ndarray:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                self._learn(learner, subjects, training, problem, "trial")
            return np.append(
                learner.coef_, [learner.intercept_, fitting.true_score(learner, problem)]
            )

        learned = subjects.checkpoint.result(f"trial of {problem.n_weights} weights", learn)
        trial = training.model(learned[:-2], float(learned[-2]))
        return fitting.outcome(subjects, trial, float(learned[-1]), held_out, fitting.HELD_OUT)

    @property
    def skeleton_(self) -> Skeleton:
        """The keypoints that it predicts, with the given limbs or else the learned tree."""
        return self._predictor.skeleton

    @property
    def training_(self) -> dict[str, Any]:
        return self._predictor.training

    @property
    def _predictor(self) -> Predictor:
        check_is_fitted(self, "predictor_")
        return self.predictor_

    def predict(
        self, X: Images, max_poses: int | None = None, min_score: float = 0, exact: bool = False
    ) -> Poses:
        """Poses in images (paths or arrays) or in a data set's images: a row an instance.

        An image gives none if nothing in it scores `min_score`; -inf always gives the best.
        `exact` searches every place at every scale in full precision, which is slower.
        """
        limit = self.max_poses if max_poses is None else max_poses
        predictor = self._predictor
        with connect(self.scheduler) as cluster:
            return predictor.predict(X, limit, min_score, cluster or self.n_jobs, exact)

    def predict_each(
        self,
        frames: Images,
        max_poses: int | None = None,
        min_score: float = 0,
        exact: bool = False,
    ) -> Iterator[Poses]:
        """As `predict`, but one image at a time and in constant memory: for a `Video`."""
        limit = self.max_poses if max_poses is None else max_poses
        predictor = self._predictor
        with connect(self.scheduler) as cluster:
            yield from predictor.predict_each(
                frames, limit, min_score, cluster or self.n_jobs, exact
            )

    def decision_function(self, X: Images) -> np.ndarray:
        """The best pose's score in each image: above 0 if the subject seems to be there."""
        poses = self.predict(X, 1, -np.inf)
        scores = np.full(len(poses.images), -np.inf)
        scores[poses.image_index] = poses.scores
        return scores

    def score(self, X: Poses | Images, y: Iterable[ArrayLike] | None = None) -> float:
        """PCK: the share of keypoints within a tenth of their instance's size of the truth."""
        truth = _as_poses(X, y, None if y is None else self.skeleton_)
        most = int(np.bincount(truth.image_index, minlength=1).max())
        return metrics.evaluate(truth, self.predict(truth, most + 4)).pck

    def save(self, path: StrPath) -> None:
        save_model(self._predictor, path)

    @classmethod
    def load(cls, path: StrPath, features: Features | None = None) -> Self:
        """Open a saved model, or a shipped one by name ("upper-body").

        A model trained on your own features needs them again.
        """
        predictor = load_model(path, features)
        estimator = cls()
        # A file must not choose where anything is sent or written.
        known = predictor.parameters.keys() & estimator.get_params().keys() - set(RESOURCES)
        estimator.set_params(**{k: predictor.parameters[k] for k in known} | {"features": features})
        estimator.predictor_ = predictor
        return estimator


def _as_poses(X: Any, y: Any, skeleton: Any) -> Poses:
    if not isinstance(X, Poses):
        if y is None:
            raise InputError("give a data set from load_poses, or images and their keypoints")
        return Poses.from_arrays(image_list(X), y, skeleton)
    if y is not None:
        raise InputError("a data set holds its own keypoints: pass no y with it")
    if skeleton is None:
        return X
    if not isinstance(skeleton, Skeleton):
        skeleton = Skeleton(X.skeleton.names, tuple(skeleton))
    return replace(X.reordered(skeleton.names), skeleton=skeleton)


def _background_images(backgrounds: Images | None) -> list:
    if isinstance(backgrounds, str | PathLike) and not Path(backgrounds).is_file():
        if not (found := list_images(backgrounds, recursive=True)):
            raise InputError(f"{backgrounds}: the folder holds no images")
        return found
    return [] if backgrounds is None else image_list(backgrounds)


def _summary(learner: Learner) -> dict[str, Any]:
    names = ("objective", "lower_bound", "gap", "converged", "stop_reason", "n_sweeps", "fit_time")
    history = [
        {name: value if np.isfinite(value) else None for name, value in record._asdict().items()}
        for record in learner.history_
    ]
    report = {name: getattr(learner, f"{name}_") for name in names}
    return report | {"C": learner.C, "tol": learner.tol, "history": history}
