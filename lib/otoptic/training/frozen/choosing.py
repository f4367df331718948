"""Choosing a ridge head's pooling and penalty, by how well they predict held-out groups."""

from dataclasses import dataclass

import numpy as np

from otoptic.nets.specs import Task
from otoptic.training.fitting.history import Epoch, best_index, mean_auc
from otoptic.training.frozen.ridge import RidgeProblem, rescaled_error
from otoptic.training.recipe import Recipe
from otoptic.training.scoring import class_scores

# Shares of the even and the centre-weighted features. On the ulcer and fundus photographs, the
# even ones alone did worse than half of each.
_BLENDS = ((0.5, 0.5), (0.0, 1.0))


@dataclass(frozen=True)
class Choice:
    """A head that predicts 0 and 1, with what each training row gets from a fit without it."""

    blend: np.ndarray  # each pool's share
    penalties: list[float]  # each output's
    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    history: list[Epoch]  # how each penalty did, over all the outputs
    merit: Epoch  # how the chosen ones did


def choose_head(
    features: np.ndarray, targets: np.ndarray, groups: np.ndarray, task: Task, recipe: Recipe
) -> Choice:
    """From (rows, pools, channels). Each label of a multi-label task takes its own penalty."""
    blends = np.array(_BLENDS if features.shape[1] > 1 else [[1.0]], np.float32)
    problems = ((blend, RidgeProblem.of(blend @ features, targets)) for blend in blends)
    choices = [_choice(blend, problem, groups, task, recipe) for blend, problem in problems]
    return choices[best_index([choice.merit for choice in choices], recipe.training.keep)]


def _choice(
    blend: np.ndarray, problem: RidgeProblem, groups: np.ndarray, task: Task, recipe: Recipe
) -> Choice:
    ((name, phase),) = recipe.active_phases.items()
    fitted = np.array([problem.fitted(penalty) for penalty in phase.penalties])
    held_out = np.array([problem.held_out(penalty, groups) for penalty in phase.penalties])
    outputs = np.arange(problem.targets.shape[1])

    def measured(indices: np.ndarray | int, columns: np.ndarray) -> Epoch:
        """How some outputs did, with one penalty or with one each."""
        wanted, first = problem.targets[:, columns], int(np.ravel(indices)[0])
        own, held = fitted[indices, :, columns].T, held_out[indices, :, columns].T
        area = mean_auc(class_scores(wanted, task), class_scores(held, task), task)
        losses = rescaled_error(own, wanted), rescaled_error(held, wanted)
        return Epoch(name, first + 1, *losses, area, penalty=phase.penalties[first])

    def tried(columns: np.ndarray) -> list[Epoch]:
        return [measured(index, columns) for index in range(len(phase.penalties))]

    history = tried(outputs)
    indices = np.full(len(outputs), best_index(history, recipe.training.keep))
    if task == "multilabel":
        indices[:] = [best_index(tried(label), recipe.training.keep) for label in outputs[:, None]]
    penalties = [phase.penalties[index] for index in indices]
    kernel, bias = problem.head(np.array(penalties))
    own_held_out = held_out[indices, :, outputs].T
    return Choice(blend, penalties, kernel, bias, own_held_out, history, measured(indices, outputs))
