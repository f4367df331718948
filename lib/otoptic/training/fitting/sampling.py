"""What an epoch holds: which rows, in which views, in what order. Only training rows come here."""

import math
from dataclasses import dataclass

import numpy as np

from otoptic.nets.augment import NO_AUGMENTATION, AugmentSpec, apply_view, draw_view
from otoptic.training.recipe import Phase, TrainingSpec

# A sample is (row, view number, mirrored), and arrays of them are (n, 3). View 0 is the input as
# it is; any other is drawn from the seed, so a sample names the same pixels in every fold.
Samples = np.ndarray


def plain(rows: np.ndarray) -> Samples:
    """The rows as they are."""
    return np.column_stack([rows, np.zeros((len(rows), 2), int)])


def in_views(rows: np.ndarray, views: range, mirror: bool) -> Samples:
    """Every row in each of the views, and mirrored too if asked."""
    grid = np.meshgrid(rows, views, range(1 + mirror), indexing="ij")
    return np.stack(grid, axis=-1).reshape(-1, 3)


def oversampled(rows: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rows, and random repeats that bring each class or label combination up to the largest."""
    _, kinds, counts = np.unique(truth[rows], axis=0, return_inverse=True, return_counts=True)
    extra = [rng.choice(rows[kinds == kind], counts.max() - n) for kind, n in enumerate(counts)]
    return np.concatenate([rows, *extra])


def epoch_samples(
    rows: np.ndarray,
    truth: np.ndarray,
    spec: TrainingSpec,
    views: int | None,
    epoch: int,
    rng: np.random.Generator,
) -> Samples:
    """One epoch, shuffled. A row cycles through `views` augmented views, or for None new ones."""
    rows = np.sort(
        np.repeat(oversampled(rows, truth, rng) if spec.oversample else rows, spec.repeats)
    )
    samples = in_views(rows, range(1), spec.mirror)
    if views is None:
        samples[:, 1] = rng.integers(1, 2**31, len(samples))
    elif views:
        copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
        samples[:, 1] = np.repeat(1 + (epoch * spec.repeats + copy) % views, 1 + spec.mirror)
    return rng.permutation(samples)


def in_batches(samples: Samples, batch_size: int) -> np.ndarray:
    """Equal batches, so that one compiled step serves all: the last is dropped or filled up."""
    steps = max(1, round(len(samples) / batch_size))
    return np.resize(samples, (steps, batch_size, 3))


def learning_rate(phase: Phase, epoch: int) -> float:
    """The rate in a phase's epoch, counted from 0."""
    if phase.schedule == "step":
        return phase.learning_rate * phase.step_factor ** (epoch // phase.step_epochs)
    if phase.schedule == "cosine":
        return phase.learning_rate * (1 + math.cos(math.pi * epoch / phase.epochs)) / 2
    return phase.learning_rate


@dataclass(frozen=True)
class Pixels:
    """The decoded inputs, and the views of them that samples name."""

    array: np.ndarray
    augment: AugmentSpec
    seed: int

    def view(self, row: int, number: int, mirrored: int) -> np.ndarray:
        """The numbers that describe one sample's view."""
        rng = np.random.default_rng([self.seed, row, number, mirrored])
        spec = self.augment if number else NO_AUGMENTATION
        return draw_view(spec, self.array.shape[1:], rng, bool(mirrored))

    def take(self, samples: Samples) -> np.ndarray:
        """The samples' pixels, augmented on the host."""
        return np.stack([self._one(*sample) for sample in samples.tolist()])

    def take_for_device(self, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
        """The rows' pixels as they are, and the views for the device to apply."""
        views = [self.view(*sample) for sample in samples.tolist()]
        return self.array[samples[:, 0]], np.stack(views)

    def _one(self, row: int, number: int, mirrored: int) -> np.ndarray:
        if number:
            return apply_view(self.array[row], self.view(row, number, mirrored))
        return self.array[row, :, ::-1] if mirrored else self.array[row]
