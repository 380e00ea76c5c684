"""Separate random streams from one seed, so that changing one use leaves the others paired."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    SPLIT = 0
    FEATURE_NOISE = 1
    LABEL_NOISE = 2
    INITIALISATION = 3
    DROPOUT = 4
    SAMPLE = 5
    FOLDS = 6

    def generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])

    def key(self, seed: int, restart: int = 0) -> int:
        """A seed for a generator other than numpy's."""
        key = int(self.generator(seed).integers(2**63))
        return int(np.random.default_rng([key, restart]).integers(2**63)) if restart else key
