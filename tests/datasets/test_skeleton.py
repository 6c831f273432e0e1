import pytest
from hypothesis import given
from hypothesis import strategies as st

from partsmodel.datasets import Skeleton
from partsmodel.errors import InputError


@pytest.mark.parametrize(
    "pair",
    [
        "left_eye right_eye",
        "l_eye r_eye",
        "eye_L eye_R",
        "leftear rightear",
        "earleft earright",
        "LeftEye RightEye",
        "LEFT_EYE right_eye",
        "wingL wingR",
        "forelegL1 forelegR1",
        "LShoulder RShoulder",
        "LEar REar",
        "lwri rwri",
        "WINGL WINGR",
        "paw_FL paw_FR",
        "paw1LH_top paw4RH_top",
        "left-hip Right_Hip",
    ],
)
def test_pairs_are_found_by_name(pair):
    left, right = pair.split()
    names = (left, "tail", "lip", "bright_spot", right, "rump")
    assert Skeleton(names).mirror == (4, 1, 2, 3, 0, 5)


@pytest.mark.parametrize(
    "names",
    [
        "head tail",
        "left_eye right_eye left_ear",
        "wingL wingR legR",
        "paw1LH paw2RH paw3RH",
        "fingerL1 fingerR2",
        "left_eye LeftEye right_eye",
    ],
)
def test_no_mirror_without_clear_twins(names):
    assert Skeleton(tuple(names.split())).mirror is None


@given(st.lists(st.text("lrLR_1f", min_size=1, max_size=4), unique=True, max_size=5))
def test_mirroring_twice_changes_nothing(names):
    mirror = Skeleton(names).mirror
    assert mirror is None or [mirror[i] for i in mirror] == list(range(len(names)))


def test_lists_become_tuples_and_repeated_limbs_go():
    assert Skeleton(["a", "b"], [[0, 1], [1, 0]]) == Skeleton(("a", "b"), ((0, 1),))


def test_exact_names_win_over_loose_ones():
    skeleton = Skeleton(("a", "A", "Tail base"))
    assert [skeleton.find(name) for name in ("A", "a", "tail_base", "b")] == [1, 0, 2, None]


@pytest.mark.parametrize(
    ("names", "edges", "message"),
    [
        (["a", "a"], [], "used twice"),
        ("ab", [], "list of strings"),
        (["a", " "], [], "blank"),
        (["a", "b"], [(1, 2)], "0 to 1"),
        (["a", "b"], [(1, 1)], "must join two"),
        (["a", "b"], [(0, 0.5)], "pairs"),
        ([f"p{i}" for i in range(1001)], [], "limit of 1000"),
    ],
)
def test_mistakes(names, edges, message):
    with pytest.raises(InputError, match=message):
        Skeleton(names, edges)
