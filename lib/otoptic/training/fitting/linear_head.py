"""Fitting the output layer outright: logistic regression on pooled features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from threadpoolctl import threadpool_limits

Head = tuple[np.ndarray, np.ndarray]  # a Dense layer's kernel and bias

MAX_ITERATIONS = 200


def standardise(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre and scale each column in place, and give the means and scales."""
    mean = features.mean(axis=0, dtype=float)
    features -= mean
    deviation = np.sqrt(np.einsum("nf,nf->f", features, features) / len(features))
    # A channel that hardly fires in training must not be blown up when it fires in use.
    scale = deviation + 0.1 * deviation.mean() + 1e-12
    features /= scale
    return mean, scale


@dataclass(frozen=True)
class LinearProblem:
    """Standardised features, and each target's weight in the summed cross-entropy."""

    features: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    softmax: bool

    @classmethod
    def of(
        cls, features: np.ndarray, targets: np.ndarray, weights: np.ndarray, softmax: bool
    ) -> "LinearProblem":
        """`weights` is (n, units) for sigmoids and (n, 1) for a softmax.

        `features` is standardised in place: it may be the largest array of the run.
        """
        mean, scale = standardise(features)
        return cls(features, mean, scale, targets, weights, softmax)

    def solve(self, penalties: Sequence[float]) -> list[Head]:
        """For each penalty, the head that minimises loss + penalty / 2 * |kernel|^2."""
        solution = np.zeros((self.features.shape[1] + 1) * self.targets.shape[1])
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
        heads = []
        # These products are too thin to share out: a second thread only spins.
        with threadpool_limits(1, "blas"):
            for penalty in penalties:  # each fit starts where the last one ended
                fit = minimize(
                    self._cost, solution, args=penalty, method="L-BFGS-B", jac=True, options=options
                )
                solution = fit.x
                heads.append(self._for_raw_features(solution))
        return heads

    def _for_raw_features(self, flat: np.ndarray) -> Head:
        parameters = flat.reshape(-1, self.targets.shape[1])
        kernel = parameters[:-1] / self.scale[:, None]
        return kernel.astype(np.float32), (parameters[-1] - self.mean @ kernel).astype(np.float32)

    def _cost(self, flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        parameters = flat.reshape(-1, self.targets.shape[1])
        kernel = parameters[:-1]
        logits = self.features @ kernel.astype(np.float32) + parameters[-1]
        if self.softmax:
            log_scores = log_softmax(logits, axis=1)
            losses, scores = -self.targets * log_scores, np.exp(log_scores)
        else:
            losses, scores = np.logaddexp(0, logits) - self.targets * logits, expit(logits)
        errors = self.weights * (scores - self.targets)
        on_kernel = (errors.astype(np.float32).T @ self.features).T + penalty * kernel
        cost = (self.weights * losses).sum() + penalty / 2 * (kernel**2).sum()
        return float(cost), np.vstack([on_kernel, errors.sum(axis=0)]).ravel()
