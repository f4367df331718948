"""Inputs that are unlike the rest, and labels that the pictures contradict. Arrays in and out."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

_REFERENCES = 1000  # inputs to compare with, so that the cost stays linear
_NEAREST_SHARE = 0.1  # of them. A batch of strangers smaller than this cannot vouch for itself.
_FEWEST_FOR_OUTLIERS = 12
_BLOCK = 2048
_MAD_TO_SD = 1.4826
_PRIOR_VOTES = 0.1
_STEEPEST = 4  # per standard deviation of the scores; a steeper fit would explain a wrong label


@dataclass(frozen=True)
class Doubts:
    """For each input, the class that fits it best besides its own, and how strongly."""

    rival: np.ndarray
    probability: np.ndarray  # that the rival is right rather than the label, classes being equal
    copies_for: np.ndarray  # how many of its copies have its label
    copies_against: np.ndarray  # and how many the rival


def strangeness(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each input's mean distance to its nearest strangers, in robust standard deviations."""
    references = np.unique(groups, return_index=True)[1]
    references = references[:: -(-len(references) // _REFERENCES)]
    if len(references) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(len(features))
    centre = np.median(features[references], axis=0)
    spread = np.abs(features[references] - centre).mean(axis=0)
    scaled = ((features - centre) / (spread + 0.1 * spread.mean() + 1e-12)).astype(np.float32)
    lengths = np.einsum("nf,nf->n", scaled, scaled)
    nearest = max(3, round(_NEAREST_SHARE * len(references)))
    distances = np.empty(len(features))
    for start in range(0, len(features), _BLOCK):
        rows = slice(start, start + _BLOCK)
        squares = (
            lengths[rows, None] + lengths[references] - 2 * scaled[rows] @ scaled[references].T
        )
        squares[groups[rows, None] == groups[references]] = np.inf
        distances[rows] = np.sqrt(np.partition(squares, nearest)[:, :nearest].clip(0)).mean(axis=1)
    usual = np.median(distances)
    return (distances - usual) / (_MAD_TO_SD * np.median(np.abs(distances - usual)) + 1e-9)


def doubt_labels(scores: np.ndarray, labels: np.ndarray, copies: np.ndarray) -> Doubts:
    """Weigh each label against out-of-fold `scores` (inputs, classes), on any linear scale, and
    against the labels of the inputs that share its number in `copies`."""
    rows = np.arange(len(labels))
    votes = np.zeros((copies.max() + 1, scores.shape[1]))
    np.add.at(votes, (copies, labels), 1)
    votes = votes[copies]
    votes[rows, labels] -= 1
    evidence = _log_probabilities(scores, labels) + np.log(votes + _PRIOR_VOTES)
    own = evidence[rows, labels]
    evidence[rows, labels] = -np.inf
    rival = evidence.argmax(axis=1)
    return Doubts(
        rival, expit(evidence[rows, rival] - own), votes[rows, labels], votes[rows, rival]
    )


def _log_probabilities(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Calibrated as if the classes were equally common: a rare label is not suspect for that,
    and scores that tell nothing suspect nobody."""
    scores = (scores - scores.mean(axis=0)) / (scores.std() + 1e-12)
    targets = np.eye(scores.shape[1])[labels]
    weights = 1 / np.bincount(labels)[labels, None]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(parameters[0] * scores + parameters[1:], axis=1)
        errors = weights * (np.exp(logs) - targets)
        gradient = np.r_[(errors * scores).sum(), errors.sum(axis=0)]
        return -(weights * targets * logs).sum(), gradient

    bounds = [(0, _STEEPEST)] + [(-20, 20)] * scores.shape[1]
    slope, *offsets = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return log_softmax(slope * scores + offsets, axis=1)
