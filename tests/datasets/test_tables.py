import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from partsmodel.datasets import load_poses
from partsmodel.errors import InputError

EXPECTED = [[[1.5, 2], [21.521, 1234.25]], [[5, 6.125], [np.nan, np.nan]]]


def european(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


SAVED = {
    "clean": lambda t: t,
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "utf-16 with tabs": lambda t: t.replace(",", "\t").encode("utf-16"),
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "decimal commas": european,
    "quoted decimal commas": lambda t: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', t),
    "thousands": lambda t: european(t).replace("1234", "1.234"),
    "empty rows": lambda t: "\n" + t.replace("\n", "\n,,,,\n\n"),
    "nan": lambda t: t.replace("125,,", "125,NaN,N/A"),
    "title": lambda t: "Mice, day 2\nsep=,\n" + t,
    "units row": lambda t: t.replace("labeled", ",px,px,-,-\nlabeled", 1),
    "note below": lambda t: t + "checked on Monday\n",
    "upper case": lambda t: re.sub(r"(?m)^(?!labeled).*", lambda m: m[0].upper(), t),
    "spaces": lambda t: t.replace(",", " , "),
    "margins": lambda t: re.sub(r"(?m)^(.+)$", r",\1,,", t),
    "backslashes": lambda t: t.replace("/", "\\"),
    "short rows": lambda t: re.sub(",+\n", "\n", t),
    "header repeated": lambda t: t + t.partition("labeled")[0],
}


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("layout", ["plain_table", "stacked_table"])
def test_however_it_was_saved(write, request, layout, how):
    images = [write(f"labeled-data/v/{name}.png") for name in "abc"]
    poses = load_poses(write("labeled-data/v/t.csv", SAVED[how](request.getfixturevalue(layout))))
    assert [name.lower() for name in poses.skeleton.names] == ["nose", "tail"]
    assert poses.images == images
    assert_array_equal(poses.keypoints, EXPECTED)
    assert_array_equal(poses.crowds[:, 0], [2])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(1, 5000).map(lambda v: round(v, 3)), min_size=4, max_size=4))
def test_either_decimal_mark_gives_the_same_numbers(write, values):
    text = "image,a_x,a_y,b_x,b_y\na.png," + ",".join(f"{v:.10g}" for v in values)
    for saved in text, european(text):
        assert load_poses(write("t.csv", saved)).keypoints.ravel().tolist() == values


def test_several_animals_with_the_path_in_three_columns(write):
    path = write(
        "t.csv",
        "scorer,,,s,s,s,s,s,s,s,s,s,s\n"
        "individuals,,,m1,m1,m1,m1,m2,m2,m2,m2,single,single\n"
        "bodyparts,,,A,A,B,B,B,B,A,A,corner,corner\n"
        "coords,,,x,y,x,y,x,y,x,y,x,y\n"
        "labeled-data,v,a.png,1,2,3,4,5,6,7,8,9,9\n"
        "labeled-data,v,b.png,,,,,1,2,3,4,,\n",
    )
    with pytest.warns(UserWarning, match="corner"):
        poses = load_poses(path)
    assert (poses.individuals, poses.image_index.tolist()) == (["m1", "m2", "m2"], [0, 0, 1])
    assert_array_equal(poses.keypoints[1], [[7, 8], [5, 6]])
    assert poses.images[1] == path.parent / "labeled-data/v/b.png"
    assert load_poses(path, category="single").keypoints.tolist() == [[[9, 9]]]


@pytest.mark.parametrize("flags", [("2", "1"), ("TRUE", "false"), ("1", "0")])
def test_other_columns_of_a_plain_table(write, flags):
    text = "n,Nose Y (px),nose x (px),photo,nose_visible,animal\n1,2,1,a.png,{},m\n2,4,3,a.png,{},f"
    poses = load_poses(write("t.csv", text.format(*flags)))
    assert (len(poses.images), poses.individuals) == (1, ["m", "f"])
    assert poses.keypoints.tolist() == [[[1, 2]], [[3, 4]]]
    assert poses.visible.tolist() == [[True], [False]]


def test_placeholders_are_not_places(write):
    with pytest.warns(UserWarning, match="2 points"):
        poses = load_poses(write("t.csv", "image,a_x,a_y,b_x,b_y,c_x,c_y\na.png,0,0,-1,-1,0,1"))
    assert poses.labelled.tolist() == [[False, False, True]]


def test_a_list_of_images(write):
    poses = load_poses(write("t.csv", "image\na.png\nb.png\n"))
    assert (len(poses), len(poses.images)) == (0, 2)


def test_every_problem_is_listed(write):
    for name in "abcde":
        write(f"{name}.png")
    rows = ["image,a_x,a_y,b_x", "a.png,1.5,oops", "", "b.png,1,", "c.png,inf,1", ",1,2"]
    rows += ['d.png,"1,234",2', "e.png,1,5,2,5", "f.png,1,2"]
    with pytest.raises(InputError) as error:
        load_poses(write("t.csv", "\n".join(rows)))
    assert str(error.value).startswith("8 problems:")
    for part in [
        "keypoint 'b': it has no y column",
        "row 2, keypoint 'a': 'oops' is not a number",
        "row 4, keypoint 'a': it has x but no y",
        "row 5, keypoint 'a': (inf, 1) is not a place",
        "row 6: it has points",
        "row 7, keypoint 'a': '1,234' may mean 1234",
        "row 8: it has 5 cells",
        "row 9: ",
    ]:
        assert f"t.csv, {part}" in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "found no header"),
        ("a_x,a_y\n1,2\n", "no column is named"),
        ("image,a_x,a_y,a_x\n", "two x columns"),
        ("image,é_x,é_y\n".encode("cp1252"), "save it as UTF-8"),
        ("image,a_x,a_y\n" + "a.png,?,?\n" * 5000, "the first 1000 problems"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        load_poses(write("t.csv", content))
