"""Ridge regression, with each group of rows predicted by a fit that never saw it.

One decomposition gives those predictions exactly, for every penalty (Rifkin and Lippert 2007, with
groups in place of rows). So every training row helps to choose the penalty and to calibrate.
"""

from dataclasses import dataclass

import numpy as np

from otoptic.training.fitting.linear_head import Head, standardise


@dataclass(frozen=True)
class RidgeProblem:
    """Standardised features as `left @ right.T`, where `left` has orthogonal columns."""

    left: np.ndarray
    right: np.ndarray
    eigenvalues: np.ndarray  # the squared lengths of `left`'s columns
    mean: np.ndarray
    scale: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, targets: np.ndarray) -> "RidgeProblem":
        """Decompose the smaller of the features' two products. `features` is overwritten."""
        mean, scale = standardise(features)
        if len(features) > features.shape[1]:
            eigenvalues, right = np.linalg.eigh(features.T @ features)
            return cls(features @ right, right, eigenvalues.clip(0), mean, scale, targets)
        eigenvalues, vectors = np.linalg.eigh(features @ features.T)
        lengths = np.sqrt(eigenvalues.clip(1e-6))
        right = features.T @ (vectors / lengths)
        return cls(vectors * lengths, right, lengths**2, mean, scale, targets)

    def head(self, penalty: float | np.ndarray) -> Head:
        """The kernel and bias, for raw features, that minimise |error|^2 + penalty * |kernel|^2.

        Each output may have its own penalty.
        """
        kernel = self.right @ self._coefficients(penalty) / self.scale[:, None]
        return kernel, self.targets.mean(axis=0) - self.mean @ kernel

    def fitted(self, penalty: float) -> np.ndarray:
        """That head's outputs for the rows that it was fitted to."""
        return self.left @ self._coefficients(penalty) + self.targets.mean(axis=0)

    def held_out(self, penalty: float, groups: np.ndarray) -> np.ndarray:
        """Each row's outputs from a head fitted to the other groups."""
        count = len(self.targets)
        # The fit is `root @ root.T @ targets`; the last column stands for the bias.
        root = np.empty((count, len(self.eigenvalues) + 1), np.float32)
        root[:, :-1] = self.left / np.sqrt(self.eigenvalues + penalty)
        root[:, -1] = count**-0.5
        errors = self.targets - self.fitted(penalty)
        for rows in _groups_by_size(groups if len(set(groups)) > 1 else np.arange(count)):
            errors[rows] = _without_own_pull(root[rows], errors[rows])
        return self.targets - errors

    def _coefficients(self, penalty: float | np.ndarray) -> np.ndarray:
        centred = self.targets - self.targets.mean(axis=0)
        return self.left.T @ centred / (self.eigenvalues[:, None] + penalty)


def _groups_by_size(groups: np.ndarray) -> list[np.ndarray]:
    """For each size of group, the rows of all such groups: (groups, size)."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(members, kind="stable")
    return [order[sizes[members[order]] == size].reshape(-1, size) for size in np.unique(sizes)]


def _without_own_pull(roots: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Solve (I - root @ root.T) x = errors for each group, by the smaller of two systems."""
    size, rank = roots.shape[1:]
    if size <= rank:
        return np.linalg.solve(np.eye(size) - roots @ roots.mT, errors)
    return errors + roots @ np.linalg.solve(np.eye(rank) - roots.mT @ roots, roots.mT @ errors)


def rescaled_error(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean squared error once each output is stretched to fit, as calibration will do."""
    outputs, targets = outputs - outputs.mean(axis=0), targets - targets.mean(axis=0)
    slopes = (outputs * targets).sum(axis=0) / ((outputs**2).sum(axis=0) + 1e-12)
    return float(np.mean((slopes.clip(0) * outputs - targets) ** 2))
