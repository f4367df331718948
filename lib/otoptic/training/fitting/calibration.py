"""Stretching and shifting logits so that the probabilities come true as often as they say."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

# Of a normal prior on each shift and on the log of the scale. It only matters with a few cases.
_PRIOR_DEVIATION = 2.0
_LEAST_SCORE = 1e-7  # float32 rounds anything nearer to 1


@dataclass(frozen=True)
class Calibration:
    """A positive scale and a shift for each output. A softmax's outputs share one scale."""

    scale: np.ndarray
    shift: np.ndarray
    softmax: bool

    def of_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits * self.scale + self.shift

    def of_layer(self, kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of a dense layer that gives the calibrated logits."""
        return kernel * self.scale, self.of_logits(bias)

    def of_thresholds(self, thresholds: dict[str, float]) -> dict[str, float]:
        """The thresholds that make the same decisions after calibration as these did before."""
        scale, shift = self.scale, self.shift
        if self.softmax:  # of two classes, or there would be no threshold
            scale, shift = scale[1:], shift[1:] - shift[0]
        moved = expit(logit(list(thresholds.values())) * scale + shift) if thresholds else ()
        return dict(zip(thresholds, map(float, moved), strict=True))


def logits_of(outputs: np.ndarray, softmax: bool) -> np.ndarray:
    """The logits that would give these outputs of a softmax, or of a sigmoid each."""
    outputs = outputs.clip(_LEAST_SCORE, 1 - _LEAST_SCORE)
    return np.log(outputs) if softmax else logit(outputs)


def fit_calibration(
    logits: np.ndarray, targets: np.ndarray, softmax: bool, shifts: bool
) -> Calibration:
    """Platt's scaling, from held-out rows. Without `shifts` it is temperature scaling, which
    leaves the highest score the highest. An output that met only one answer stays as it is."""
    if softmax:
        scale, shift = _fit(logits, targets, shifts)
        return Calibration(np.full(len(shift), scale), shift, softmax)
    fits = [
        _fit(np.column_stack([0 * z, z]), np.column_stack([1 - y, y]), shifts)
        for z, y in zip(logits.T, targets.T, strict=True)
    ]
    scales = np.array([scale for scale, _ in fits])
    return Calibration(scales, np.array([shift[1] - shift[0] for _, shift in fits]), softmax)


def _fit(logits: np.ndarray, one_hot: np.ndarray, shifts: bool) -> tuple[float, np.ndarray]:
    counts, classes = one_hot.sum(axis=0), one_hot.shape[1]
    if np.count_nonzero(counts) < 2:
        return 1.0, np.zeros(classes)
    # Platt 1999: n right answers in a row are no proof that the next is more sure than n+1 in n+2.
    doubt = (one_hot @ (1 / (counts + 2)))[:, None]
    soft = one_hot * (1 - doubt) + (1 - one_hot) * doubt / (classes - 1)
    logits = logits.astype(float)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = logits * np.exp(parameters[0])
        log_scores = log_softmax(scaled + parameters[1:], axis=1)
        errors = np.exp(log_scores) - soft
        gradient = np.append((errors * scaled).sum(), errors.sum(axis=0) * shifts)
        pull = parameters / _PRIOR_DEVIATION**2
        return parameters @ pull / 2 - (soft * log_scores).sum(), gradient + pull

    fitted = minimize(cost, np.zeros(1 + classes), jac=True, method="L-BFGS-B").x
    return float(np.exp(fitted[0])), fitted[1:]
