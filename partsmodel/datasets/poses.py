"""Sets of poses: annotations and predictions alike."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.datasets.images import ImageSource
from partsmodel.datasets.skeleton import Skeleton, numbered_names
from partsmodel.errors import InputError

__all__ = ["Poses", "Skeleton"]

ImageId = int | str


@dataclass(frozen=True, eq=False, repr=False)
class Poses:
    """Images, and one row for each instance in them. `len` counts the rows.

    Coordinates are in pixels of the upright image; (0, 0) is the centre of its top left pixel.
    """

    images: Sequence[ImageSource]
    skeleton: Skeleton
    image_index: np.ndarray  # (n,) into `images`
    keypoints: np.ndarray  # (n, k, 2) as x, y; NaN if unlabelled
    visible: np.ndarray  # (n, k); False if occluded or unlabelled
    scores: np.ndarray | None = None  # (n,), predictions only
    confidence: np.ndarray | None = None  # (n, k) from 0 to 1, predictions only
    image_ids: Sequence[ImageId] = ()  # COCO ids, one an image; 1, 2, ... by default
    category_id: int = 1
    # (m, 5) as image index, x0, y0, x1, y1: regions that hold unlabelled instances
    crowds: np.ndarray = field(default_factory=lambda: np.empty((0, 5)))
    individuals: Sequence[str] | None = None  # (n,) names
    origins: Sequence[str] | None = None  # for messages: the file and row that name each image

    def __post_init__(self) -> None:
        images = _image_list(self.images)
        if not isinstance(self.skeleton, Skeleton):
            raise InputError(f"skeleton must be a Skeleton, not {type(self.skeleton).__name__}")
        k = len(self.skeleton.names)
        keypoints = _shaped("keypoints", self.keypoints, (None, k, 2))
        n = len(keypoints)
        if np.isinf(keypoints).any():
            raise InputError("keypoints must be finite, or NaN if unlabelled")
        unlabelled = np.isnan(keypoints).any(axis=2)
        crowds = _shaped("crowds", self.crowds, (None, 5))
        if not np.isfinite(crowds).all():
            raise InputError("crowds must be finite")
        _indices("crowds", crowds[:, 0], len(images))
        index = _shaped("image_index", self.image_index, (n,))
        ids = self.image_ids if len(self.image_ids) else range(1, len(images) + 1)
        checked: dict[str, Any] = {
            "images": images,
            "image_index": _indices("image_index", index, len(images)),
            "keypoints": np.where(unlabelled[..., None], np.nan, keypoints),
            "visible": (_shaped("visible", self.visible, (n, k)) > 0) & ~unlabelled,
            "image_ids": tuple(i.item() if isinstance(i, np.generic) else i for i in ids),
            "category_id": int(self.category_id),
            "crowds": crowds,
        }
        if self.scores is not None:
            checked["scores"] = _shaped("scores", self.scores, (n,))
            if not np.isfinite(checked["scores"]).all():
                raise InputError("scores must be finite")
        if self.confidence is not None:
            checked["confidence"] = confidence = _shaped("confidence", self.confidence, (n, k))
            if not ((confidence >= 0) & (confidence <= 1)).all():
                raise InputError("confidence must be from 0 to 1")
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        for name, count in ("image_ids", len(images)), ("origins", len(images)), ("individuals", n):
            if (value := getattr(self, name)) is not None and len(value) != count:
                raise InputError(f"{name} must have {count} entries, not {len(value)}")

    def __len__(self) -> int:
        return len(self.keypoints)

    def __repr__(self) -> str:
        k = len(self.skeleton.names)
        return f"<Poses: {len(self)} instances of {k} keypoints in {len(self.images)} images>"

    @property
    def labelled(self) -> np.ndarray:
        """(n, k): which keypoints have a place, whether visible or occluded."""
        return ~np.isnan(self.keypoints[..., 0])

    def rows_by_image(self) -> list[np.ndarray]:
        """For each image, the indices of its rows: best score first, else in their own order."""
        rank = np.zeros(len(self)) if self.scores is None else -self.scores
        order = np.lexsort((rank, self.image_index))
        ends = np.searchsorted(self.image_index[order], np.arange(len(self.images)), "right")
        return np.split(order, ends)[:-1]

    def by_image(self) -> Iterator[Self]:
        """Each image in turn as a set of its own, with its rows in their order and no crowds."""
        for index, rows in enumerate(self.rows_by_image()):
            yield replace(
                self,
                images=[self.images[index]],
                image_ids=[self.image_ids[index]],
                origins=None,
                image_index=np.zeros(len(rows)),
                crowds=self.crowds[:0],
                **self._row_fields(np.sort(rows)),
            )

    def take(self, rows: ArrayLike) -> Self:
        """The same images with only these rows (indices or a mask), in the order given."""
        chosen = _selection("rows", rows, len(self))
        return replace(self, image_index=self.image_index[chosen], **self._row_fields(chosen))

    def subset(self, image_indices: ArrayLike | slice) -> Self:
        """These images (indices, a mask or a slice) in the order given, with their rows."""
        chosen = _selection("image_indices", image_indices, len(self.images))
        rows, index = _gathered(self.image_index, chosen)
        crowd_rows, crowd_index = _gathered(self.crowds[:, 0], chosen)
        return replace(
            self,
            images=[self.images[i] for i in chosen],
            image_ids=[self.image_ids[i] for i in chosen],
            origins=None if self.origins is None else [self.origins[i] for i in chosen],
            image_index=index,
            crowds=np.column_stack([crowd_index, self.crowds[crowd_rows, 1:]]),
            **self._row_fields(rows),
        )

    def _row_fields(self, rows: np.ndarray) -> dict[str, Any]:
        names = self.individuals
        return {
            "keypoints": self.keypoints[rows],
            "visible": self.visible[rows],
            "scores": None if self.scores is None else self.scores[rows],
            "confidence": None if self.confidence is None else self.confidence[rows],
            "individuals": None if names is None else [names[row] for row in rows],
        }

    def reordered(self, names: Iterable[str]) -> Self:
        """The same poses with these keypoints, matched by name.

        A name that this set lacks becomes an unlabelled keypoint, and a keypoint that is not
        named is dropped, with its limbs. It is an error if no name matches.
        """
        wanted, own = Skeleton(tuple(names)), self.skeleton
        if wanted.names == own.names:
            return self
        found = [own.find(name) for name in wanted.names]
        place = {old: new for new, old in enumerate(found) if old is not None}
        exact = {name: new for new, name in enumerate(wanted.names)}
        place |= {old: exact[name] for old, name in enumerate(own.names) if name in exact}
        if len(self) and not place:
            raise InputError(
                f"the keypoints ({', '.join(own.names)}) share no name "
                f"with those wanted ({', '.join(wanted.names)})"
            )

        def moved(values: np.ndarray, missing: float) -> np.ndarray:
            result = np.full((len(self), len(found), *values.shape[2:]), missing)
            result[:, list(place.values())] = values[:, list(place)]
            return result

        edges = tuple((place[a], place[b]) for a, b in own.edges if a in place and b in place)
        return replace(
            self,
            skeleton=Skeleton(wanted.names, edges),
            keypoints=moved(self.keypoints, np.nan),
            visible=moved(self.visible, 0),
            confidence=None if self.confidence is None else moved(self.confidence, 0.0),
        )

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[ImageSource],
        keypoints: Iterable[ArrayLike],
        skeleton: Skeleton | Iterable[Sequence[int]] | None = None,
        visible: Iterable[ArrayLike] | None = None,
    ) -> Self:
        """Poses from images (paths or arrays) and one entry of `keypoints` for each.

        An entry is (k, 2) for one instance or (m, k, 2) for any number, as x, y with NaN where
        unlabelled. A third column holds COCO's flags: 0 unlabelled, 1 occluded, 2 visible.
        `visible` has a (k,) or (m, k) entry an image. `skeleton` may be 0-based index pairs.
        Instances with no labelled keypoint are left out.
        """
        sources = _image_list(images)
        entries = _entries("keypoints", keypoints, len(sources))
        flags = None if visible is None else _entries("visible", visible, len(sources))
        k = len(skeleton.names) if isinstance(skeleton, Skeleton) else None
        index, points, seen = [], [], []
        for i, entry in enumerate(entries):
            if entry.size == 0:
                continue
            rows = entry[None] if entry.ndim == 2 else entry
            if rows.ndim != 3 or rows.shape[2] not in (2, 3) or k not in (None, rows.shape[1]):
                raise InputError(
                    f"keypoints[{i}] has shape {entry.shape}: it must be ({k or 'k'}, 2) or "
                    f"(instances, {k or 'k'}, 2), or have COCO's flags as a third column"
                )
            k = rows.shape[1]
            state = rows[..., 2] if rows.shape[2] == 3 else np.full(rows.shape[:2], 2)
            if not np.isin(state[~np.isnan(rows[..., 0])], (0, 1, 2)).all():
                raise InputError(f"keypoints[{i}]: the third column must be 0, 1 or 2")
            shown = state == 2
            if flags is not None:
                shown &= _shaped(f"visible[{i}]", np.atleast_2d(flags[i]), state.shape) > 0
            index += [i] * len(rows)
            points.append(np.where(state[..., None] > 0, rows[..., :2], np.nan))
            seen.append(shown)
        if not isinstance(skeleton, Skeleton):
            edges: Any = () if skeleton is None else skeleton
            skeleton = Skeleton(numbered_names(k or 0), edges)
        if not points:
            return cls.empty(sources, skeleton)
        poses = cls(sources, skeleton, np.array(index), np.vstack(points), np.vstack(seen))
        return poses.take(poses.labelled.any(axis=1))

    @classmethod
    def empty(cls, images: Sequence[ImageSource], skeleton: Skeleton) -> Self:
        """Images with no instance in them."""
        k = len(skeleton.names)
        return cls(images, skeleton, np.empty(0), np.empty((0, k, 2)), np.empty((0, k)))


def _image_list(images: Iterable[ImageSource]) -> Sequence[ImageSource]:
    if isinstance(images, str | bytes | os.PathLike) or not isinstance(images, Iterable):
        raise InputError("images must be a list of paths or arrays")
    return images if isinstance(images, Sequence) else list(images)


def _numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None


def _shaped(name: str, value: ArrayLike, shape: tuple[int | None, ...]) -> np.ndarray:
    """`value` as floats of this shape, where None stands for any length."""
    array = _numbers(name, value)
    if array.shape == (0,) and not shape[0]:
        return array.reshape([size or 0 for size in shape])
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        raise InputError(f"{name} must have shape {shape}, not {array.shape}".replace("None", "n"))
    return array


def _entries(name: str, values: Iterable[ArrayLike], count: int) -> list[np.ndarray]:
    if not isinstance(values, Iterable):
        raise InputError(f"{name} must have one entry an image")
    entries = [_numbers(f"{name}[{i}]", value) for i, value in enumerate(values)]
    if len(entries) != count:
        raise InputError(f"there are {count} images but {len(entries)} entries of {name}")
    return entries


def _indices(name: str, values: np.ndarray, count: int) -> np.ndarray:
    if not ((values >= 0) & (values < count) & (values == np.floor(values))).all():
        raise InputError(f"{name} must hold image indices from 0 to {count - 1}")
    return values.astype(np.intp)


def _selection(name: str, chosen: ArrayLike | slice, count: int) -> np.ndarray:
    key: Any = chosen if isinstance(chosen, slice) else np.ravel(chosen)
    try:
        return np.arange(count)[key if np.size(key) else []]
    except IndexError as error:
        raise InputError(f"{name}: {error}") from None


def _gathered(index: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose `index` is among `chosen`, and for each its place in `chosen`."""
    order = np.argsort(index, kind="stable")
    starts, ends = (np.searchsorted(index[order], chosen + step) for step in (0, 1))
    rows = [order[start:end] for start, end in zip(starts, ends, strict=True)]
    return np.concatenate([order[:0], *rows]), np.repeat(np.arange(len(chosen)), ends - starts)
