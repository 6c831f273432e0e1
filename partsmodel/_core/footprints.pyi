import numpy as np

from partsmodel._core.graph import Graph

def mark(graph: Graph, labels: np.ndarray, cells: np.ndarray, marks: np.ndarray) -> None: ...
