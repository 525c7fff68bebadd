"""Importance-weighted values of a policy on a bandit log.

With weights w = target_prob / logged_prob over n rows:

    ips   = sum(w r) / n        influence of a row: (w r - ips) / n
    snips = sum(w r) / sum(w)   influence of a row: w (r - snips) / sum(w)

Influences are summed within a draw before squaring, because its rows share one weight.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.arrays import Floats, Ints, group_sum
from pricing_pipeline.demand.covariance import t_quantile

ESTIMATORS = ("ips", "snips")
FEWEST_EFFECTIVE_DRAWS = 20
_LARGEST_WEIGHT_SHARE = 0.15
_WEIGHT_DRIFT_Z = 4.0


@dataclass(frozen=True)
class Weights:
    of_row: Floats
    draws: Ints | None  # None where each row is its own draw
    of_draw: Floats

    @classmethod
    def of(cls, logged_prob: Floats, target_prob: Floats, draws: Ints | None) -> Self:
        weights = target_prob / logged_prob
        return cls(weights, draws, weights if draws is None else group_sum(draws, weights))

    @property
    def effective_draws(self) -> float:
        """Kish's effective sample size."""
        return float(self.of_draw.sum() ** 2 / (self.of_draw @ self.of_draw)) if self.of_draw.any() else 0.0

    def std_error(self, influence: Floats) -> float:
        totals = influence if self.draws is None else group_sum(self.draws, influence)
        return float(np.sqrt(totals @ totals * len(totals) / max(len(totals) - 1, 1)))

    def doubt(self) -> str | None:
        """Why estimates with these weights are unreliable, if they are."""
        if self.effective_draws < FEWEST_EFFECTIVE_DRAWS:
            return f"Only {self.effective_draws:.1f} effective draws; {FEWEST_EFFECTIVE_DRAWS} are needed."
        share = self.of_draw.max() / self.of_draw.sum()
        if share > _LARGEST_WEIGHT_SHARE:
            return f"One draw carries {share:.0%} of the weight."
        mean = self.of_row.mean()
        noise = self.std_error((self.of_row - mean) / len(self.of_row))
        if abs(mean - 1) > max(_WEIGHT_DRIFT_Z * noise, 0.1):
            return (
                f"The weights average {mean:.2f}, not 1: the logged probabilities are wrong, or some "
                "of the policy's choices could not be drawn."
            )
        return None


def importance_estimates(reward: Floats, weights: Weights) -> pd.DataFrame:
    if not weights.of_draw.any():
        return unsupported("The log never shows a choice that the policy would make.")
    weight, rows = weights.of_row, len(reward)
    weighted = weight * reward
    ips, snips = weighted.mean(), weighted.sum() / weight.sum()
    influences = ((weighted - ips) / rows, (weighted - weight * snips) / weight.sum())
    std_error = np.array([weights.std_error(influence) for influence in influences])
    doubt = weights.doubt()
    if not weighted.any():
        doubt = doubt or "No matching row earned anything, so the interval has no width."
    # One matching draw has no spread to measure.
    reach = t_quantile(max(weights.effective_draws - 1, 1)) if np.count_nonzero(weights.of_draw) > 1 else np.nan
    estimate = np.array([ips, snips])
    return _table(estimate, reach * std_error, weights.effective_draws, "unreliable" if doubt else "ok", doubt)


def unsupported(reason: str) -> pd.DataFrame:
    nothing = np.full(len(ESTIMATORS), np.nan)
    return _table(nothing, nothing, 0.0, "unsupported", reason)


def _table(estimate: Floats, reach: Floats, effective: float, status: str, reason: str | None) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "estimator": ESTIMATORS,
            "estimate": estimate,
            "ci_low": estimate - reach,
            "ci_high": estimate + reach,
            "effective_sample_size": effective,
            "status": status,
            "reason": pd.array([reason] * len(estimate), dtype="str"),
        }
    )
