from collections.abc import Sequence

import numpy as np

TOPIC_BLOCK: int
DENSE_BLOCK: int

def sparse_step(
    counts: Sequence[np.ndarray],
    mixtures: np.ndarray,
    topics: np.ndarray,
    n_topics: int,
    updated: np.ndarray,
    by_word: np.ndarray | None,
) -> float: ...
def dense_step(
    counts: np.ndarray,
    mixtures: np.ndarray,
    topics: np.ndarray,
    n_topics: int,
    updated: np.ndarray,
    by_word: np.ndarray | None,
) -> float: ...
def update_topics(topics: np.ndarray, n_topics: int, by_word: np.ndarray) -> None: ...
