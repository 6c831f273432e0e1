import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from partsmodel.baselines import (
    PLSA,
    AdaBoost,
    KernelSVM,
    LinearSVM,
    NaiveBayes,
    NearestNeighbours,
    chi2_distances,
    emd_distances,
    quadratic_distances,
)
from partsmodel.errors import InputError

DIGITS, LABELS = load_digits(n_class=4, return_X_y=True)
DIGITS = DIGITS + np.random.default_rng(0).random(DIGITS.shape) * (DIGITS > 0)  # no ties
X, Y, NEW = DIGITS[:80], LABELS[:80], DIGITS[300:330]
PIXELS = np.argwhere(np.ones((8, 8)))
GROUND = cdist(PIXELS, PIXELS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        KernelSVM(),
        KernelSVM("euclidean", multi_class="ovo"),
        KernelSVM("intersection"),
        LinearSVM(),
        NearestNeighbours(3),
        NearestNeighbours(metric="quadratic"),
        NaiveBayes(),
        PLSA(2, n_init=2),
        AdaBoost(n_estimators=10),
        AdaBoost(n_estimators=10, algorithm="M1"),
    ],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    ("settings", "distance"),
    [
        ({"kernel": "chi2"}, chi2_distances),
        ({"kernel": "euclidean"}, lambda a, b: cdist(a, b, "sqeuclidean")),
        ({"kernel": "emd", "ground": GROUND}, lambda a, b: emd_distances(a, b, ground=GROUND)),
    ],
)
def test_gaussian_kernels_one_against_the_rest(settings, distance):
    known = distance(X, X)
    mean = known[np.triu_indices(len(X), 1)].mean()
    svm, new = KernelSVM(gamma=2, **settings).fit(X, Y), np.exp(-2 * distance(NEW, X) / mean)
    np.testing.assert_allclose(svm.kernel_matrix(NEW, X), new)
    peer = OneVsRestClassifier(SVC(C=10, kernel="precomputed")).fit(np.exp(-2 * known / mean), Y)
    np.testing.assert_allclose(svm.decision_function(NEW), peer.decision_function(new), atol=5e-3)


def test_one_against_one_is_libsvm_s():
    uneven = np.minimum(Y, 2)
    svm = KernelSVM("euclidean", C=0.5, multi_class="ovo", balanced=True).fit(X, uneven)
    peer = SVC(C=0.5, gamma=1 / svm.mean_distances_[0], class_weight="balanced").fit(X, uneven)
    np.testing.assert_allclose(svm.decision_function(NEW), peer.decision_function(NEW), atol=5e-3)


def test_linear_svm_is_libsvm_s_in_any_units():
    peer = SVC(C=3 / X.var(axis=0).sum(), kernel="linear").fit(X, Y == 1)
    for unit in 1, 1e-4:
        found = LinearSVM().fit(X * unit, Y == 1).decision_function(NEW * unit)
        np.testing.assert_allclose(found, peer.decision_function(NEW), atol=0.01)


def test_each_channel_is_scaled_by_its_mean_distance():
    scaled = X * np.repeat([1, 1000], [24, 40])
    svm = KernelSVM(channels=[24, 40], channel_weights=[1, 0.5]).fit(scaled, Y)
    parts = [chi2_distances(X[:, :24]), chi2_distances(X[:, 24:])]
    a, b = (d / d[np.triu_indices(len(X), 1)].mean() for d in parts)
    gram = svm.kernel_matrix(scaled)
    np.testing.assert_allclose(gram, np.exp(-a - b / 2))
    assert np.linalg.eigvalsh(gram).min() > 0


def test_learned_weights_minimise_the_objective_and_drop_noise():
    def objective(svm):
        duals = svm.dual_coef_.toarray()
        gram = svm.kernel_matrix(svm.support_vectors_)
        return np.abs(duals).sum() - np.trace(duals @ gram @ duals.T) / 2

    rows = np.hstack([X, np.random.default_rng(0).random((len(X), 32))])
    learned = KernelSVM(channels=3, channel_weights="learn").fit(rows, Y)
    assert learned.channel_weights_.sum() == pytest.approx(1)
    assert learned.channel_weights_[2] < 0.1
    for weights in np.random.default_rng(0).dirichlet([3, 3, 0.3], 8):
        other = KernelSVM(channels=3, channel_weights=weights).fit(rows, Y)
        assert objective(learned) < objective(other) * 1.001


def test_support_vectors_lead_back_to_their_examples():
    names = np.array(list("abcd"))[Y]
    svm = KernelSVM(n_jobs=3).fit(X, names)
    np.testing.assert_array_equal(svm.support_vectors_, X[svm.support_])
    assert set(names[svm.support_of("b")]) == {"b"}
    assert sorted(np.concatenate([svm.support_of(c) for c in "abcd"])) == svm.support_.tolist()
    serial = KernelSVM(n_jobs=1).fit(X, names)
    np.testing.assert_array_equal(serial.decision_function(NEW), svm.decision_function(NEW))


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(
    ("settings", "distance"),
    [
        ({"metric": "l1"}, lambda a, b: cdist(a, b, "cityblock")),
        ({"metric": "euclidean"}, cdist),
        ({"metric": "chi2"}, chi2_distances),
        (
            {"metric": "quadratic", "similarity": np.exp(-GROUND)},
            lambda a, b: quadratic_distances(a, b, similarity=np.exp(-GROUND)),
        ),
        ({"metric": "emd", "ground": GROUND}, lambda a, b: emd_distances(a, b, ground=GROUND)),
    ],
)
def test_neighbours_match_a_full_search(k, weights, settings, distance):
    ours, table = NearestNeighbours(k, weights=weights, **settings).fit(X, Y), distance(NEW, X)
    peer = KNeighborsClassifier(k, weights=weights, metric="precomputed").fit(np.eye(len(X)), Y)
    np.testing.assert_array_equal(ours.kneighbors(NEW)[1], peer.kneighbors(table)[1])
    np.testing.assert_allclose(ours.predict_proba(NEW), peer.predict_proba(table))


def test_naive_bayes_treats_frequencies_as_the_counts_behind_them():
    random = np.random.default_rng(0)
    counts = random.multinomial(50, random.dirichlet(np.ones(40), 4)[Y])
    peer = MultinomialNB().fit(counts, Y)
    for rows in counts, counts / 50:
        ours = NaiveBayes().fit(rows, Y)
        np.testing.assert_allclose(ours.predict_proba(rows), peer.predict_proba(counts))
        np.testing.assert_allclose(ours.word_probabilities_, np.exp(peer.feature_log_prob_))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KernelSVM("rbf"), "kernel must be one of"),
        (KernelSVM(C=0), "C must"),
        (KernelSVM(channels=3), "64 columns"),
        (KernelSVM(channels=2, channel_weights=[1]), "2 numbers"),
        (KernelSVM("emd"), "set 0"),
        (NearestNeighbours(81), "n_neighbors"),
    ],
)
def test_mistakes(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, Y)


def test_a_kernel_matrix_too_large_is_refused():
    with pytest.raises(InputError, match="LinearSVC"):
        KernelSVM().fit(np.ones((40_000, 1)), np.arange(40_000) % 2)
