import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from partsmodel import InputError
from partsmodel._checkpoint import Checkpoint
from partsmodel._core import footprints
from partsmodel.inference.grid import Grid
from partsmodel.learning import ISVM1, ISVM2, DualDecomposition
from partsmodel.learning.resources import Resources
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
LEARNERS = [
    DualDecomposition(),
    DualDecomposition(master="subgradient"),
    ISVM1(),
    ISVM2(),
    ISVM2(batch_size=2),
]


class Eager(Checkpoint):
    """Saves once, at the given chance to, and then interrupts."""

    def __init__(self, path, chance=0, spoil=None):
        super().__init__(path)
        self.chance, self.spoil = chance, spoil
        self.open("run")

    def due(self):
        self.chance -= 1
        return self.chance == 0

    def save(self, state, identity=""):
        arrays = dict(state)
        if self.spoil:
            self.spoil(arrays)
        super().save(arrays.items(), identity)
        raise KeyboardInterrupt


@pytest.fixture(scope="module", params=["listed", "grids"])
def problem(request):
    if request.param == "listed":
        return naive.random_twin(5, "both", n=15).problem
    return naive.grid_twin(1, "ranking", n=12).problem


def interrupted(learner, problem, path, chance, spoil=None):
    with pytest.raises(KeyboardInterrupt):
        clone(learner).fit(problem, resources=Resources(checkpoint=Eager(path, chance, spoil)))


@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_resuming_from_anywhere_changes_nothing(learner, problem, tmp_path):
    learner, seen = clone(learner).set_params(max_sweeps=12, tol=1e-6, n_jobs=1), []
    learner.fit(problem, seen.append)
    for chance in {1, *np.linspace(2, len(seen), 7).astype(int).tolist()}:
        path, rest = tmp_path / str(chance), []
        interrupted(learner, problem, path, chance)
        again = (
            clone(learner)
            .set_params(n_jobs=2)
            .fit(problem, rest.append, resources=Resources(checkpoint=Eager(path)))
        )
        assert rest == seen[chance:]
        assert_array_equal(again.coef_, learner.coef_)
        assert (again.intercept_, again.stop_reason_) == (learner.intercept_, learner.stop_reason_)
        assert [r[1:] for r in again.history_] == [r[1:] for r in learner.history_]


def test_another_problems_state_is_not_used(problem, tmp_path):
    learner = DualDecomposition(max_sweeps=3)
    interrupted(learner, problem, tmp_path / "saved", 5)
    with pytest.warns(UserWarning, match="learning afresh"):
        learner.set_params(C=2).fit(
            problem, resources=Resources(checkpoint=Eager(tmp_path / "saved"))
        )
    assert_array_equal(learner.coef_, clone(learner).fit(problem).coef_)


@pytest.mark.parametrize("learner", [DualDecomposition(), ISVM2()], ids=str)
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("sets/0/labels", lambda a: a + 10**6),
        ("sets/0/labels", lambda a: np.where(a > 0, -5, a)),
        ("sets/0/labels", lambda a: a[:-1]),
        ("sets/0/counts", lambda a: a[..., ::-1].copy()),
        ("sets/0/multipliers", lambda a: a[:-1]),
        ("dual/weights", lambda a: a[:, :-1]),
        ("run/order", lambda a: a + 10**6),
        ("run/seen", lambda a: a + 10**6),
    ],
)
def test_a_state_that_makes_no_sense_is_refused(learner, problem, tmp_path, name, change):
    def spoil(arrays):
        arrays[name] = change(arrays[name])

    interrupted(learner, problem, tmp_path / "saved", 3, spoil)
    with pytest.raises(InputError, match="is damaged"):
        clone(learner).fit(problem, resources=Resources(checkpoint=Eager(tmp_path / "saved")))


@pytest.mark.parametrize("seed", range(5))
def test_a_footprint_is_the_cells_that_labels_read(seed):
    rng = np.random.default_rng(seed)
    model = naive.random_model(rng, 3)
    numbered = np.arange(1.0, 73).reshape(8, 9, 1).repeat(model.channels, axis=2)
    grid, marks = Grid(model, numbered + 1), np.zeros(72, np.int8)
    labels = np.array([rng.integers(-1, size, size=2) for size in grid.sizes], np.intc)
    footprints.mark(grid.graph, labels, grid.features.reshape(72, -1), marks)
    read = [grid.graph.label_features(a, j) for a, row in enumerate(labels) for j in row if j >= 0]
    assert set(np.flatnonzero(marks) + 2) == set(np.ravel(read)) - {0, model.constant}
