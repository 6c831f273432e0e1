"""Prediction on a cluster. The model travels once, and each image as its file's bytes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from partsmodel._cluster import Cluster
from partsmodel.datasets.images import portable
from partsmodel.errors import InputError
from partsmodel.pose.model import Instance
from partsmodel.pose.predictor import Predictor, Request


def search_remotely(
    cluster: Cluster, predictor: Predictor, requests: Iterable[Request], *settings: Any
) -> Iterator[list[Instance] | InputError]:
    model: Any = predictor.model
    state = *model.state(), model.features
    make = partial(_searcher, type(model), state, vars(predictor) | {"model": None}, settings)
    return cluster.map(make, map(_sendable, requests), _size)


def _sendable(request: Request) -> Request | InputError:
    image, max_poses = request
    try:
        return (portable(image) if max_poses else "", max_poses)
    except InputError as error:
        return error


def _size(request: Request | InputError) -> int:
    return 0 if isinstance(request, InputError) else getattr(request[0], "nbytes", 0)


def _searcher(kind: Any, state: tuple, fields: dict[str, Any], settings: tuple) -> Callable:
    predictor = Predictor(**fields | {"model": kind.from_state(*state)})
    return lambda one: one if isinstance(one, InputError) else predictor.answer(one, *settings)
