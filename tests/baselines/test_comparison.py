import pytest
from PIL import Image

from partsmodel.baselines import BagOfFeatures, draw_confusion
from partsmodel.baselines.comparison import compare
from partsmodel.cli import main


@pytest.fixture
def run(textures, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split, (images, labels) in zip(("train", "test"), textures, strict=True):
        for i, (image, label) in enumerate(zip(images, labels, strict=True)):
            folder = tmp_path / split / f"$\\{label}$"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{i}.PNG")
        (tmp_path / split / ".DS_Store").write_text("x")

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["baselines", *arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return command


def test_every_classifier_gets_a_row_and_the_best_a_picture(run):
    status, out, _ = run("train", "test", "--words", "12", "--confusion", "out/matrix.png")
    rows = [line.split() for line in out.splitlines()[1:]]
    assert (status, len(rows)) == (0, 21)
    assert all(len(row) == 6 and float(row[2].rstrip("%")) > 75 for row in rows)
    with Image.open("out/matrix.png") as picture:
        assert picture.width > 300


def test_a_result_does_not_depend_on_which_others_run(textures):
    (alone,) = compare(*textures, ["knn-chi2"], BagOfFeatures(9))
    svm, after = compare(*textures, ["knn-chi2", "svm-lin*"], BagOfFeatures(9))
    assert after.scores == pytest.approx(alone.scores)
    assert svm.model_bytes > 9 * 128 * 4 + 3 * 9 * 21 * 8  # the vocabulary and the weights


def test_the_confusion_matrix_has_a_row_for_each_true_class():
    figure = draw_confusion(list("aabb"), list("abbb"))
    assert figure.axes[0].images[0].get_array().tolist() == [[50, 50], [0, 100]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "nowhere"),
        (["train/$\\across$", "test"], "class folder"),
        ([".", "test"], "no training images"),
        (["train", "test", "--only", "forest"], "svm-chi2"),
        (["train", "test", "--confusion", "matrix.doc"], ".png"),
        (["train", "test", "--jobs", "0"], "jobs"),
    ],
)
def test_mistakes_get_one_line(run, arguments, message):
    status, out, err = run(*arguments)
    assert status and not out
    assert message in err and err.count("\n") == 1


def test_a_broken_test_image_is_named_before_training(run, tmp_path):
    (tmp_path / "test/$\\across$/bad.jpg").write_text("no image")
    status, out, err = run("train", "test")
    assert status and not out and "bad.jpg" in err
