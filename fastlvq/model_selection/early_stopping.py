"""The early-stopping loop of all trainers."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Generator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastlvq.kernels.runtime.jit import Array
from fastlvq.model_selection.metrics import ValidationLoss
from fastlvq.models.classifiers import TrainingHistory
from fastlvq.parallel.thread_pool import map_tasks
from fastlvq.preprocessing.dataset import Dataset


class StoppingResult[State](NamedTuple):
    """Each run's codebook after `best_epoch`, counted from 1, and every epoch's error and loss."""

    codebooks: list[State]
    best_epoch: int
    errors: Array
    losses: Array

    def make_history(self, n_steps: int, selected_model: str) -> TrainingHistory:
        """Return the history of a model that `n_steps` steps led to."""
        return TrainingHistory(
            self.errors, len(self.errors), n_steps, selected_model, self.losses, self.best_epoch
        )


def train_with_early_stopping[State](
    runs: list[Generator[State]],
    validation_sets: list[Dataset],
    metric: Callable[[State, Dataset, int | None], ValidationLoss],
    n_iter_no_change: int | None,
    n_threads: int,
) -> StoppingResult[State]:
    """Advance `runs` in lockstep, until `n_iter_no_change` epochs in a row give no lower loss.

    The loss is `metric`, pooled over `validation_sets`. If `n_iter_no_change` is None, the runs
    continue to their end, and the last epoch counts as the best.
    """
    latest: dict[int, tuple[State, ValidationLoss]] = {}

    def advance_run(index: int) -> bool:
        # A run that has ended keeps its last codebook and loss.
        if (codebook := next(runs[index], None)) is not None:
            latest[index] = codebook, metric(codebook, validation_sets[index], n_threads)
        return codebook is not None

    error_weights: list[float] = []
    losses: list[float] = []
    min_loss, best_epoch = math.inf, 0
    with contextlib.ExitStack() as exit_stack:
        for run in runs:
            exit_stack.callback(run.close)
        while len(error_weights) - best_epoch < (n_iter_no_change or 1) and any(
            map_tasks(advance_run, range(len(runs)), n_threads)
        ):
            codebooks, results = zip(*(latest[index] for index in range(len(runs))), strict=True)
            error_weights.append(sum(result.error_weight for result in results))
            loss = np.min(sum(result.losses for result in results))
            losses.append(loss)
            if loss < min_loss * (1 + results[0].tolerance) or not (
                best_epoch and n_iter_no_change
            ):
                best_codebooks, best_epoch = list(codebooks), len(error_weights)
            min_loss = min(loss, min_loss)
    total_weight = sum(validation.get_row_weights().sum() for validation in validation_sets)
    errors, mean_losses = np.array([error_weights, losses]) / total_weight
    return StoppingResult(best_codebooks, best_epoch, errors, mean_losses)


def run_to_completion[State](
    run: Generator[State], max_epochs: int | None = None
) -> tuple[int, State]:
    """Return the number of epochs of `run`, up to `max_epochs`, and its last codebook."""
    with contextlib.closing(run):
        return deque(enumerate(islice(run, max_epochs), 1), maxlen=1).pop()
