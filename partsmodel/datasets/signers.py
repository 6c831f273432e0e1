"""Rendered upper bodies in the style of sign-language footage, for demos and tests."""

import colorsys
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from partsmodel.datasets._canvas import Canvas, Shape
from partsmodel.datasets.images import check_size
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError

SIGNER_SKELETON = Skeleton(
    (
        *("head", "neck"),
        *("right_shoulder", "right_elbow", "right_wrist"),
        *("left_shoulder", "left_elbow", "left_wrist"),
    ),
    ((1, 0), (1, 2), (2, 3), (3, 4), (1, 5), (5, 6), (6, 7)),
)

_BODY = 1
_UPPER_ARM, _FOREARM, _HAND = {-1: 2, 1: 3}, {-1: 4, 1: 5}, {-1: 6, 1: 7}  # owners, by side
_SKIN = np.array([(0.98, 0.82, 0.72), (0.88, 0.66, 0.51), (0.66, 0.45, 0.31), (0.4, 0.26, 0.18)])
_HAIR = np.array(
    [(0.08, 0.07, 0.07), (0.25, 0.15, 0.09), (0.5, 0.25, 0.12), (0.78, 0.63, 0.36), (0.7, 0.7, 0.7)]
)


def render_signers(n: int, seed: int = 0, size: tuple[int, int] = (200, 240)) -> Poses:
    """`n` pictures of (height, width) `size`, each of one person signing before a cluttered wall.

    `right_*` is on the image's left. A keypoint is not visible where an arm or a hand hides it.
    The i-th picture depends only on `seed`, `size` and i.
    """
    images, keypoints, visible = [], [], []
    for scene, rng in _streams(n, seed, size, 0):
        canvas = _room(scene, size)
        person = _Person.random(rng, size)
        points, seen = _draw_person(canvas, person, rng)
        images.append(canvas.photograph(rng))
        keypoints.append(points)
        visible.append(seen)
    return Poses.from_arrays(images, keypoints, SIGNER_SKELETON, visible)


def render_backgrounds(
    n: int, seed: int = 0, size: tuple[int, int] = (200, 240)
) -> list[NDArray[np.uint8]]:
    """The scenes that `render_signers` draws with the same arguments, with nobody in them."""
    return [_room(scene, size).photograph(rng) for scene, rng in _streams(n, seed, size, 1)]


def _streams(n: int, seed: int, size: tuple[int, int], use: int) -> list[list[Generator]]:
    """For each picture, one stream of random numbers for the room and one for the rest."""
    if not all(isinstance(value, Integral) and value >= 0 for value in (n, seed)):
        raise InputError(f"n and seed must be integers from 0 up, not {n!r} and {seed!r}")
    if np.shape(size) != (2,) or not all(isinstance(s, Integral) and s >= 48 for s in size):
        raise InputError(f"size must be a height and a width of at least 48, not {size!r}")
    check_size(*size)
    return [[np.random.default_rng([seed, i, part]) for part in (0, 1 + use)] for i in range(n)]


def _colour(
    rng: Generator, saturation: tuple[float, float], value: tuple[float, float]
) -> np.ndarray:
    return np.array(
        colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value))
    )


def _direction(angle: float) -> np.ndarray:
    """A unit vector, `angle` radians from straight down towards the image's right."""
    return np.array([np.sin(angle), np.cos(angle)])


def _depth(shape: Shape, origin: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """How far each pixel near a shape lies beyond `origin`, along `axis`."""
    (x, y), (dx, dy) = origin.tolist(), (axis / np.hypot(*axis)).tolist()
    return (shape.x - x) * dx + (shape.y - y) * dy


def _room(rng: Generator, size: tuple[int, int]) -> Canvas:
    height, width = size
    canvas = Canvas(height, width, light=rng.uniform(-1, 1))
    glow = 1 + 0.2 * canvas.light * (canvas.x / width - 0.5) - 0.2 * (canvas.y / height - 0.3)
    if rng.random() < 0.25:  # a curtain
        phase = canvas.x * (rng.uniform(50, 90) / width)
        glow *= 1 + 0.06 * np.sin(phase + 1.5 * np.sin(0.37 * phase))
    canvas.pixels[:] = (
        _colour(rng, (0.05, 0.35), (0.55, 0.92)).astype(np.float32)[:, None, None] * glow
    )
    things = (_picture, _picture, _shelf, _plant, _lamp)
    for kind in rng.integers(len(things), size=rng.integers(3, 7)):
        things[kind](canvas, rng, rng.random(2) * (width, 0.85 * height), min(size) / 200)
    canvas.soften()
    return canvas


def _picture(canvas: Canvas, rng: Generator, at: np.ndarray, unit: float) -> None:
    across, down = rng.uniform(14, 34, 2) * unit
    frame, print_ = _colour(rng, (0, 0.4), (0.2, 0.9)), _colour(rng, (0.1, 0.5), (0.6, 1))
    canvas.paint(canvas.box(at, across, down), frame, relief=0, shadow=0.2)
    canvas.paint(canvas.box(at, across - 3 * unit, down - 3 * unit), print_, relief=0.4)
    radius = min(across, down) * rng.uniform(0.25, 0.5)
    disc = canvas.ellipse(at + rng.uniform(-0.5, 0.5, 2) * radius, radius, radius)
    canvas.paint(disc, _colour(rng, (0.3, 0.7), (0.5, 1)), relief=0)


def _shelf(canvas: Canvas, rng: Generator, at: np.ndarray, unit: float) -> None:
    half = rng.uniform(22, 40) * unit
    x = -half + 3 * unit
    while x < half - 12 * unit:
        across, down = rng.uniform(2.5, 5.5) * unit, rng.uniform(9, 15) * unit
        book = canvas.box(np.add(at, (x + across, -down)), across, down)
        canvas.paint(book, _colour(rng, (0.2, 0.7), (0.35, 0.9)), relief=0.5)
        x += 2 * across + rng.exponential(2) * unit
    canvas.paint(canvas.box(at, half, 2 * unit), np.array([0.5, 0.35, 0.22]), relief=0, shadow=0.25)


def _plant(canvas: Canvas, rng: Generator, at: np.ndarray, unit: float) -> None:
    pot = np.array([at[0], canvas.height - 14 * unit])
    for angle in rng.normal(np.pi, 0.45, 5):
        length = rng.uniform(18, 36) * unit
        leaf = canvas.ellipse(pot + length * _direction(angle), 4.5 * unit, length, -angle)
        canvas.paint(leaf, np.array([0.22, 0.48, 0.24]) * rng.uniform(0.7, 1.3))
    canvas.paint(
        canvas.box(pot + 3 * unit * _direction(0), 11 * unit, 13 * unit),
        _colour(rng, (0, 0.6), (0.5, 0.9)),
    )


def _lamp(canvas: Canvas, rng: Generator, at: np.ndarray, unit: float) -> None:
    """A pole and a globe, of about the size of an arm and a head."""
    foot = np.array([at[0] + rng.normal(0, 14) * unit, canvas.height + 9])
    thickness, radius = rng.uniform(1.5, 5) * unit, rng.uniform(9, 17) * unit
    canvas.paint(canvas.capsule(at, foot, thickness, thickness), _colour(rng, (0, 0.4), (0.2, 0.7)))
    canvas.paint(
        canvas.ellipse(at, radius, radius), _colour(rng, (0.1, 0.45), (0.85, 1)), relief=0.6
    )


@dataclass(frozen=True)
class _Person:
    neck: np.ndarray
    unit: float  # pixels to about a centimetre and a half
    lean: float
    breadth: float  # from the neck to a shoulder, in pixels
    girth: float
    skin: np.ndarray
    hair: np.ndarray
    cloth: np.ndarray
    sleeve: float  # 1 ends at the elbow, 2 at the wrist
    stripes: tuple[float, float]  # contrast and frequency

    @classmethod
    def random(cls, rng: Generator, size: tuple[int, int]) -> "_Person":
        unit = min(size[0] / 200, size[1] / 240) * rng.uniform(0.92, 1.18)
        girth, tone = rng.uniform(0.85, 1.2), rng.uniform(0, len(_SKIN) - 1)
        return cls(
            neck=np.array([size[1] / 2, size[0] / 2 - 27 * unit])
            + rng.uniform(-1, 1, 2) * (24 * unit, 8 * unit),
            unit=unit,
            lean=rng.normal(0, 0.05),
            breadth=unit * rng.uniform(27, 31) * girth**0.5,
            girth=girth,
            skin=np.array([np.interp(tone, range(len(_SKIN)), channel) for channel in _SKIN.T]),
            hair=_HAIR[rng.choice(len(_HAIR), p=(0.35, 0.3, 0.12, 0.13, 0.1))],
            cloth=_colour(rng, (0.15, 0.8), (0.22, 0.85)),
            sleeve=rng.choice((0.55, 1.35, 1.92), p=(0.35, 0.2, 0.45)),
            stripes=(rng.choice((0, 0.16), p=(0.7, 0.3)), rng.uniform(0.5, 0.9) / unit),
        )

    def at(self, across: float, down: float) -> np.ndarray:
        """A place on the body, in pixels from the neck."""
        return (
            self.neck + across * _direction(np.pi / 2 - self.lean) + down * _direction(-self.lean)
        )

    def weave(self, shape: Shape, axis: np.ndarray) -> np.ndarray | None:
        """Stripes across `axis`, if the shirt has them."""
        contrast, frequency = self.stripes
        if not contrast:
            return None
        phase = _depth(shape, self.neck, axis) * float(frequency)
        return 1 + float(contrast) * (2 * np.sin(phase)).clip(-1, 1)


def _draw_person(canvas: Canvas, person: _Person, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Paint the person, and return the keypoints and which of them can be seen."""
    unit = person.unit
    tilt = person.lean + rng.normal(0, 0.1)
    head = person.neck - 27 * unit * _direction(-tilt)
    if rng.random() < 0.4:  # long hair
        hair = canvas.capsule(
            head, head + rng.uniform(8, 22) * unit * _direction(0), 19 * unit, 20 * unit
        )
        canvas.paint(hair, 0.85 * person.hair, shadow=0.15)
    _draw_torso(canvas, person, head, rng)
    _draw_head(canvas, person, head, tilt, rng)
    arms = {side: _arm_pose(person, side, canvas, rng) for side in (-1, 1)}
    if rng.random() < 0.3:
        _bring_together(arms, person, rng)
    order = rng.permutation([-1, 1]).tolist()
    for side in order:
        _draw_limb(canvas, person, arms[side][:2], (9.5, 7.6), person.sleeve, _UPPER_ARM[side])
    for side in order:
        _draw_limb(canvas, person, arms[side][1:], (7.4, 5), person.sleeve - 1, _FOREARM[side])
        _draw_hand(canvas, person, arms[side], side, rng)

    points = np.vstack([head, person.neck, arms[-1], arms[1]])
    own = [{_BODY}, {_BODY}]
    for side in -1, 1:
        upper, fore = _UPPER_ARM[side], _FOREARM[side]
        own += [{upper}, {upper, fore}, {fore, _HAND[side]}]
    owners = canvas.owner[*np.rint(points).astype(int).T[::-1]]
    return points, np.array([owner in allowed for owner, allowed in zip(owners, own, strict=True)])


def _arm_pose(person: _Person, side: int, canvas: Canvas, rng: Generator) -> np.ndarray:
    """Shoulder, elbow and wrist, all in the picture. Hands are mostly before the chest or face."""
    shoulder = person.at(side * person.breadth, 11 * person.unit)
    while True:
        lift = rng.normal(0.25, 0.22) if rng.random() < 0.8 else rng.uniform(0.5, 1.3)
        bend = rng.choice((-1.75, -2.5, -3.4, -0.6), p=(0.4, 0.3, 0.18, 0.12)) + rng.normal(0, 0.3)
        upper, fore = rng.uniform((44, 37), (52, 48)) * person.unit
        elbow = shoulder + upper * _direction(side * lift - person.lean)
        wrist = elbow + fore * _direction(side * bend - person.lean)
        arm = np.array([shoulder, elbow, wrist])
        if (arm >= 2).all() and (arm <= (canvas.width - 3, canvas.height - 3)).all():
            return arm


def _bring_together(arms: dict[int, np.ndarray], person: _Person, rng: Generator) -> None:
    """Point both forearms at one spot before the chest, as in a two-handed sign."""
    spot = person.at(*rng.uniform((-12, 18), (12, 58)) * person.unit)
    for side, (shoulder, elbow, wrist) in arms.items():
        length = np.hypot(*(wrist - elbow))
        lift = side * rng.uniform(-0.12, 0.15) - person.lean
        elbow[:] = shoulder + np.hypot(*(elbow - shoulder)) * _direction(lift)
        wrist[:] = elbow + length * _direction(np.arctan2(*(spot - elbow)) + rng.normal(0, 0.1))


def _draw_torso(canvas: Canvas, person: _Person, head: np.ndarray, rng: Generator) -> None:
    unit, breadth = person.unit, person.breadth
    top, waist = person.at(0, -5 * unit), breadth * rng.uniform(0.8, 0.95) * person.girth**0.5
    profile = np.array(
        [
            (0, 8 * unit),
            (7 * unit, breadth),
            (18 * unit, breadth + 3 * unit),
            (45 * unit, breadth),
            (80 * unit, waist),
            (max(canvas.height - top[1], 110 * unit) + 20 * unit, waist + 5 * unit),
        ]
    )
    torso = canvas.trunk(top, person.lean, profile)
    weave = person.weave(torso, _direction(-person.lean))
    canvas.paint(torso, person.cloth, shadow=0.2, owner=_BODY, pattern=weave)
    if rng.random() < 0.3:  # an open jacket
        shirt = canvas.capsule(
            person.at(0, 6 * unit), person.at(0, canvas.height), 9 * unit, 12 * unit
        )
        canvas.paint(shirt, _colour(rng, (0, 0.4), (0.6, 0.95)), relief=0.4, shadow=0.2)
    collar = canvas.ellipse(person.at(0, -unit), 10 * unit, rng.uniform(6, 10) * unit, person.lean)
    canvas.paint(collar, 0.86 * person.skin, relief=0.4, shadow=0.2, owner=_BODY)
    neck = canvas.capsule(head, person.at(0, -4 * unit), 7.5 * unit, 8 * unit)
    canvas.paint(neck, 0.86 * person.skin, relief=0.4, owner=_BODY)


def _draw_head(
    canvas: Canvas, person: _Person, head: np.ndarray, tilt: float, rng: Generator
) -> None:
    unit, skin = person.unit, person.skin
    right, down = _direction(np.pi / 2 - tilt) * unit, _direction(-tilt) * unit

    def oval(x: float, y: float, across: float, high: float) -> Shape:
        return canvas.ellipse(head + x * right + y * down, across * unit, high * unit, tilt)

    canvas.paint(oval(0, -5, 17, 17.5), person.hair, shadow=0.15)
    canvas.paint(oval(0, 2, 16.6, 5), 0.88 * skin, relief=0.5)  # the ears
    canvas.paint(oval(0, 0.5, 14.5, 19), skin, relief=0.8, shadow=0.15, owner=_BODY)
    canvas.paint(oval(rng.uniform(-3, 3), -15, 13, rng.uniform(5, 7.5)), person.hair)
    turn, brow, mouth = rng.normal(0, 1.3), rng.uniform(-6.6, -5.4), rng.uniform(1.3, 3.6)
    for x in turn - 5.8, turn + 5.8:
        canvas.paint(oval(x, -1, 3, 1.8), np.array([0.93, 0.91, 0.88]), relief=0)
        canvas.paint(oval(x + 0.3 * turn, -1, 1.6, 1.7), np.array([0.14, 0.1, 0.09]), relief=0)
        canvas.paint(oval(x, brow, 3.2, 0.7), 0.6 * person.hair + 0.2 * skin, relief=0)
    canvas.paint(oval(1.3 * turn, 5.2, 2.5, 1.4), 0.8 * skin, relief=0)
    lips = oval(turn, 10, 5.2, mouth + 1)
    smile = lips.within(-_depth(lips, head + 10 * down, down))
    canvas.paint(smile, skin * (0.66, 0.38, 0.4), relief=0)


def _draw_limb(
    canvas: Canvas,
    person: _Person,
    ends: np.ndarray,
    radii: tuple[float, float],
    sleeve: float,
    owner: int,
) -> None:
    """Half an arm, with a sleeve over the first `sleeve` of its length."""
    start, end = ends
    first, last = np.array(radii) * person.unit * person.girth
    if sleeve < 1:
        bare = canvas.capsule(start, end, 0.88 * first, 0.88 * last)
        canvas.paint(bare, person.skin, shadow=0.22, owner=owner)
    if sleeve > 0:
        shape = canvas.capsule(start, end, first, last)
        if sleeve < 1:
            shape = shape.within(_depth(shape, start + sleeve * (end - start), end - start))
        weave = person.weave(shape, end - start)
        canvas.paint(shape, 1.04 * person.cloth, shadow=0.22, owner=owner, pattern=weave)


def _draw_hand(canvas: Canvas, person: _Person, arm: np.ndarray, side: int, rng: Generator) -> None:
    unit, owner = person.unit, _HAND[side]
    angle = np.arctan2(*(arm[2] - arm[1])) + rng.normal(0, 0.3)
    palm = arm[2] + 7 * unit * _direction(angle)
    spread, curl = rng.uniform(0.03, 0.24), rng.choice((0, 0.5, 1))
    fingers = [(rng.choice((-0.9, 0.9)), 12.0, 0.0)]  # angle, reach and offset; first the thumb
    for place in -1.5, -0.5, 0.5, 1.5:
        reach = 8.0 if rng.random() < curl else 17 - 1.5 * abs(place)
        fingers.append((spread * place, reach, 2.8 * place))
    for turn, reach, offset in fingers:
        root = palm + offset * unit * _direction(angle + np.pi / 2)
        finger = canvas.capsule(
            root, root + reach * unit * _direction(angle + turn), 2.2 * unit, 1.6 * unit
        )
        canvas.paint(finger, person.skin, relief=0.7, shadow=0.08, owner=owner)
    shape = canvas.ellipse(palm, 6.4 * unit, 8.2 * unit, -angle)
    canvas.paint(shape, person.skin, relief=0.5, owner=owner)
