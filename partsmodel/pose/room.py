"""Memory for a learner's working sets, which go to disk only once every feature map has."""

from collections import defaultdict

import numpy as np

from partsmodel.pose.store import Store

CHUNK = 2**22  # bytes of the file taken at a time


class Room:
    """Called as a learner's `room`: it trades a block that is no longer needed for a new one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held = 0  # bytes of the blocks in memory
        self._allowed, self._excess = np.inf, 0
        self._chunk = np.empty(0, np.uint8)
        self._free: defaultdict[int, list[np.ndarray]] = defaultdict(list)

    def __call__(self, size: int, old: np.ndarray | None) -> np.ndarray:
        if old is not None and old.flags.owndata:
            self._held -= len(old)
        elif old is not None:
            self._free[len(old)].append(old)
        # Freed memory seldom leaves the process, so only a new peak calls for giving up more.
        if (excess := self._store.excess) > self._excess:
            self._allowed = min(self._allowed, self._held) - (excess - self._excess)
            self._excess = excess
        if self._held + size <= self._allowed:
            self._held += size
            return np.empty(size, np.uint8)
        step = 2 ** max(size.bit_length() - 3, 6)  # few sizes, so that blocks are used again
        size = -(-size // step) * step
        if self._free[size]:
            return self._free[size].pop()
        if len(self._chunk) < size:
            self._chunk = self._store.scratch(max(size, CHUNK))
        block, self._chunk = self._chunk[:size], self._chunk[size:]
        return block
