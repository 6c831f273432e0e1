"""Keypoint names, the limbs between them, and which names mirror each other."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from partsmodel.errors import InputError

MAX_KEYPOINTS = 1000

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_SIDE_WORD = re.compile("left|right")
_SIDE_LETTERS = re.compile("[lr][fhb]?|[fhb][lr]")  # alone, or with fore, hind or back
_SIDELESS = {"bright", "upright", "cleft"}
_OTHER_LETTER = str.maketrans("lr", "rl")


@dataclass(frozen=True)
class Skeleton:
    """Keypoint names, and the limbs between them as 0-based pairs (maybe none, maybe loops).

    A limb that is listed twice, either way round, is kept once.
    """

    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()

    def __post_init__(self) -> None:
        names = tuple(self.names)
        if isinstance(self.names, str) or not all(isinstance(n, str) and n.strip() for n in names):
            raise InputError("keypoint names must be a list of strings, none of them blank")
        if len(names) > MAX_KEYPOINTS:
            raise InputError(f"{len(names)} keypoints are more than the limit of {MAX_KEYPOINTS}")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"the keypoint name {repeated[0]!r} is used twice")
        try:
            pairs = [(operator.index(a), operator.index(b)) for a, b in self.edges]
        except (TypeError, ValueError):
            raise InputError("skeleton edges must be pairs of keypoint indices") from None
        edges: dict[frozenset[int], tuple[int, int]] = {}
        for a, b in pairs:
            if a == b or min(a, b) < 0 or max(a, b) >= len(names):
                raise InputError(
                    f"the skeleton edge ({a}, {b}) must join two of the keypoints "
                    f"0 to {len(names) - 1}"
                )
            edges.setdefault(frozenset((a, b)), (a, b))
        object.__setattr__(self, "names", tuple(map(str, names)))
        object.__setattr__(self, "edges", tuple(edges.values()))

    def find(self, name: str) -> int | None:
        """The index of a keypoint. Case, spaces, `_` and `-` matter only to tell two apart."""
        exact, loose = self._indices
        return exact.get(name, loose.get(name_key(name)))

    @cached_property
    def _indices(self) -> tuple[dict[str, int], dict[str, int]]:
        return _unique_indices(self.names), _unique_indices([name_key(n) for n in self.names])

    @cached_property
    def mirror(self) -> tuple[int, ...] | None:
        """For each keypoint, the one that it becomes in a mirror image, found by name.

        None if no names form a left and right pair, or if a sided name lacks its twin.
        """
        words = [[word.lower() for word in _WORD.findall(name)] for name in self.names]
        keys = ["".join(name) for name in words]
        exact = _unique_indices(keys)
        unnumbered = _unique_indices([_unnumbered(key) for key in keys])
        twins = []
        for index, name in enumerate(words):
            other = "".join(map(_other_side, name))
            if other != keys[index]:
                twin = exact.get(other, unnumbered.get(_unnumbered(other)))
            else:
                twin = _run_on_twin(name, exact.get, index)
            if twin is None:
                return None
            twins.append(twin)
        identity = list(range(len(twins)))
        paired = twins != identity and [twins[twin] for twin in twins] == identity
        return tuple(twins) if paired else None


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def numbered_names(count: int) -> tuple[str, ...]:
    """Names for keypoints that have none."""
    return tuple(f"keypoint_{index}" for index in range(count))


def _unique_indices(keys: Sequence[str]) -> dict[str, int]:
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if counts[key] == 1}


def _unnumbered(key: str) -> str:
    """Without a running number before the side, as in paw1LH and paw4RH."""
    return re.sub(r"\d+(?=[fhb]?[lr])", "", key)


def _other_side(word: str) -> str:
    if _SIDE_LETTERS.fullmatch(word):
        return word.translate(_OTHER_LETTER)
    if word in _SIDELESS:
        return word
    return _SIDE_WORD.sub(lambda side: "right" if side[0] == "left" else "left", word)


def _run_on_twin(words: list[str], find: Callable[[str], int | None], own: int) -> int | None:
    """In lwrist or wingr the letter is a side only if the twin exists. None if several do."""
    found = set()
    for at, word in enumerate(words):
        first = word[0].translate(_OTHER_LETTER) + word[1:]
        last = word[:-1] + word[-1].translate(_OTHER_LETTER)
        for other in {first, last} - {word}:
            found.add(find("".join([*words[:at], other, *words[at + 1 :]])))
    found.discard(None)
    return None if len(found) > 1 else next(iter(found), own)
