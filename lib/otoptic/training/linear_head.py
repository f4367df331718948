"""Fitting the output layer outright: logistic regression on pooled features."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

MAX_ITERATIONS = 200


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
        """`weights` is (n, units) for sigmoids and (n, 1) for a softmax."""
        mean, deviation = features.mean(axis=0), features.std(axis=0)
        # A channel that hardly fires in training must not be blown up when it fires in use.
        scale = deviation + 0.1 * deviation.mean() + 1e-12
        return cls((features - mean) / scale, mean, scale, targets, weights, softmax)

    def solve(self, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias, for raw features, that minimise loss + penalty / 2 * |kernel|^2."""
        shape = (self.features.shape[1] + 1, self.targets.shape[1])
        options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-7}
        start = np.zeros(shape).ravel()
        fit = minimize(self._cost, start, (penalty,), "L-BFGS-B", jac=True, options=options)
        solution = fit.x.reshape(shape)
        kernel = solution[:-1] / self.scale[:, None]
        return kernel.astype(np.float32), (solution[-1] - self.mean @ kernel).astype(np.float32)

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
