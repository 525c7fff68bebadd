"""The estimators for any bandit log. Apart from the rest of the interface, so that it imports no model."""

import pandas as pd
from numpy.typing import ArrayLike

from pricing_pipeline.core.contracts.bandit_log import conform_bandit_log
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
