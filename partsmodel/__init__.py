"""Tree-structured parts-based models. The names below are imported when they are first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partsmodel.datasets import Poses, Skeleton, load_poses
    from partsmodel.errors import InputError
    from partsmodel.pose.estimator import PoseEstimator
    from partsmodel.pose.metrics import evaluate

__all__ = ["InputError", "PoseEstimator", "Poses", "Skeleton", "evaluate", "load_poses"]

_HOMES = {"InputError": "errors", "PoseEstimator": "pose.estimator", "evaluate": "pose.metrics"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'partsmodel' has no attribute {name!r}")
    return getattr(import_module(f"partsmodel.{_HOMES.get(name, 'datasets')}"), name)


def __dir__() -> list[str]:
    return __all__
