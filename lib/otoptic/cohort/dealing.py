"""Dealing whole groups into folds, by the data and the seed alone.

Neither the order of the rows, nor the names or order of the classes, changes the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Deck:
    """Each record's group and stratum: its class, or its combination of labels."""

    groups: np.ndarray
    strata: np.ndarray

    @classmethod
    def of(cls, keys: Sequence[str], groups: np.ndarray, truth: np.ndarray) -> "Deck":
        """Both are numbered in the order of the records' content keys."""
        _, strata = np.unique(truth, axis=0, return_inverse=True)
        _, contents, copies = np.unique(keys, return_inverse=True, return_counts=True)
        # Identical files may differ in label, so they come last and rarely decide a number.
        order = np.lexsort([contents, copies[contents] > 1])
        return cls(_renumbered(groups, order), _renumbered(strata.ravel(), order))

    def deal(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Each record's fold, from 0. Large groups go first, each where its strata are scarcest."""
        sizes = np.bincount(self.groups)
        members = np.split(self.strata[np.lexsort([self.strata, self.groups])], sizes.cumsum()[:-1])
        weights = 1 / np.bincount(self.strata) ** 2.0  # so that shares count, not numbers
        held, totals = np.zeros((len(weights), folds)), np.zeros(folds)
        fold_of = np.empty(len(sizes), int)
        for group in np.lexsort([rng.random(len(sizes)), -sizes]):
            crowding = weights[members[group]] @ held[members[group]]
            fold_of[group] = fold = np.lexsort([totals, crowding])[0]
            np.add.at(held[:, fold], members[group], 1)
            totals[fold] += sizes[group]
        return fold_of[self.groups]

    def draw(self, fraction: float, rng: np.random.Generator) -> np.ndarray:
        """Which records are in a draw of whole groups: about that fraction of each stratum, and
        never its last group."""
        sizes = np.bincount(self.groups)
        rarest = np.zeros(len(sizes), int)  # a group belongs to the rarest stratum of its members
        for stratum in np.argsort(-np.bincount(self.strata), kind="stable"):
            rarest[self.groups[self.strata == stratum]] = stratum
        chosen = []
        for stratum in np.unique(rarest) if fraction else ():
            candidates = rng.permutation(np.flatnonzero(rarest == stratum))
            wanted, taken = fraction * sizes[candidates].sum(), []
            for group in candidates[1:]:
                if sizes[group] < 2 * wanted:  # it brings the total nearer
                    taken.append(group)
                    wanted -= sizes[group]
            if not taken and len(candidates) > 1:
                taken = [min(candidates, key=sizes.__getitem__)]
            chosen += taken
        return np.isin(self.groups, chosen)


def _renumbered(numbers: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The same partition, numbered by first appearance in `order`."""
    values, firsts = np.unique(numbers[order], return_index=True)
    return firsts.argsort().argsort()[np.searchsorted(values, numbers)]
