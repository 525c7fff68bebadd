"""The estimators for any bandit log. Apart from the rest of the interface, so that it imports no model."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pricing_pipeline.core.arrays import Floats, Ints, group_codes
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.evaluation.importance import Weights, estimates_table, importance_estimates


def estimate_value(
    reward: ArrayLike, logged_prob: ArrayLike, target_prob: ArrayLike, cluster: ArrayLike | None = None
) -> pd.DataFrame:
    """IPS and self-normalised IPS on any bandit log.

    Each probability is that of the action logged on the row, and may be one number for all rows.
    Rows with the same `cluster` shared one draw.
    """
    rewards, logged, target, draws = conform_bandit_log(reward, logged_prob, target_prob, cluster)
    weights = Weights.of(logged, target, draws)
    return estimates_table(importance_estimates(rewards, weights), weights, float(rewards.mean()))


def conform_bandit_log(
    reward: ArrayLike, logged_prob: ArrayLike, target_prob: ArrayLike, cluster: ArrayLike | None
) -> tuple[Floats, Floats, Floats, Ints | None]:
    indexes = [
        each.index for each in (reward, logged_prob, target_prob, cluster) if isinstance(each, pd.Series | pd.DataFrame)
    ]
    if any(
        not index.equals(indexes[0]) and index.sort_values().equals(indexes[0].sort_values()) for index in indexes[1:]
    ):
        raise InputError("The Series have the same rows in different orders. Take them all from one frame.")
    rewards = _numbers("reward", reward, None)
    logged, target = (
        _numbers("logged_prob", logged_prob, len(rewards)),
        _numbers("target_prob", target_prob, len(rewards)),
    )
    if logged.min() <= 0 or logged.max() > 1:
        raise InputError("logged_prob must be above 0 and at most 1: a logged action had some chance.")
    if target.min() < 0 or target.max() > 1:
        raise InputError("target_prob must be between 0 and 1.")
    return rewards, logged, target, None if cluster is None else _draws(cluster, len(rewards))


def _numbers(name: str, values: ArrayLike, length: int | None) -> Floats:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers.") from None
    if length and numbers.ndim == 0:
        numbers = np.full(length, numbers)
    if numbers.ndim != 1 or not len(numbers) or len(numbers) != (length or len(numbers)):
        raise InputError(f"{name} must have one number for each row of the log, not the shape {numbers.shape}.")
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} is missing or infinite at position {np.argmin(np.isfinite(numbers))}.")
    return numbers


def _draws(cluster: ArrayLike, length: int) -> Ints:
    """Labels, or several columns of them."""
    labels = cluster.to_frame() if isinstance(cluster, pd.Index) else pd.DataFrame(cluster if np.ndim(cluster) else [])
    if len(labels) != length or labels.isna().any(axis=None):
        raise InputError(f"cluster must have a label for each of the {length:,} rewards.")
    return group_codes(*(pd.factorize(column)[0] for _, column in labels.items()))
