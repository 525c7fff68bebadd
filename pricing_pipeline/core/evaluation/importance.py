"""Importance-weighted values of a policy on a bandit log.

With weights w = target_prob / logged_prob over n rows:

    ips   = sum(w r) / n        influence of a row: (w r - ips) / n
    snips = sum(w r) / sum(w)   influence of a row: w (r - snips) / sum(w)

Influences are summed within a draw before squaring, because its rows share one weight.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Floats, Ints, group_sum, t_quantile

FEWEST_EFFECTIVE_DRAWS = 20
_LARGEST_WEIGHT_SHARE = 0.15
_WEIGHT_DRIFT_Z = 4.0
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Estimate:
    """Half-widths are of 95% intervals."""

    estimator: str
    value: float = np.nan
    half_width: float = np.nan
    difference_half_width: float = np.nan
    reason: str | None = None  # why it is unreliable, or with no value unsupported
    shift: float = 0.0  # of the intervals' middles from the value

    def around(self, value: float, half_width: float) -> tuple[float, float]:
        """An interval, which always holds its own estimate."""
        return value + np.minimum(self.shift - half_width, 0), value + np.maximum(self.shift + half_width, 0)


@dataclass(frozen=True)
class Weights:
    of_row: Floats
    draws: Ints | None  # None where each row is its own draw

    @classmethod
    def of(cls, logged_prob: Floats, target_prob: Floats, draws: Ints | None) -> Self:
        return cls(target_prob / logged_prob, draws)

    @cached_property
    def of_draw(self) -> Floats:
        return self._by_draw(self.of_row)

    @cached_property
    def effective_draws(self) -> float:
        """Kish's effective sample size."""
        return float(self.of_draw.sum() ** 2 / (self.of_draw @ self.of_draw)) if self.of_draw.any() else 0.0

    @cached_property
    def quantile(self) -> float:
        """NaN with one matching draw, which has no spread to measure."""
        return t_quantile(max(self.effective_draws - 1, 1)) if np.count_nonzero(self.of_draw) > 1 else np.nan

    def std_error(self, influence: Floats) -> float:
        return self.std_error_of(lambda rows: influence[rows])

    def std_error_of(self, influence: Callable[[slice], Floats]) -> float:
        """Where each row is a draw, a block of rows at a time, which keeps the work in the processor's cache."""
        block = _ROWS_AT_ONCE if self.draws is None else len(self.of_row)
        parts = (self._by_draw(influence(slice(at, at + block))) for at in range(0, len(self.of_row), block))
        draws = len(self.of_draw)
        return float(np.sqrt(sum(np.einsum("i,i", totals, totals) for totals in parts) * draws / max(draws - 1, 1)))

    @cached_property
    def doubt(self) -> str | None:
        """Why estimates with these weights are unreliable, if they are."""
        if self.effective_draws < FEWEST_EFFECTIVE_DRAWS:
            return f"Only {self.effective_draws:.1f} effective draws; {FEWEST_EFFECTIVE_DRAWS} are needed."
        share = self.of_draw.max() / self.of_draw.sum()
        if share > _LARGEST_WEIGHT_SHARE:
            return f"One draw carries {share:.0%} of the weight."
        mean = self.of_row.mean()
        noise = self.std_error_of(lambda rows: self.of_row[rows] - mean) / len(self.of_row)
        if abs(mean - 1) > max(0.1, _WEIGHT_DRIFT_Z * noise):
            return (
                f"The weights average {mean:.2f}, not 1: the logged probabilities are wrong, or some "
                "of the policy's choices could not be drawn."
            )
        return None

    def unseen_error(self, reward: Floats) -> float:
        """The standard error if any draw's weight could have met any draw's reward.

        Under uneven probabilities the largest weights seldom meet the largest rewards in one log,
        whose own spread then understates the noise.
        """
        drawn = self.of_row[self.of_row > 0]
        if np.ptp(drawn) <= 0.05 * drawn.min():
            return 0.0
        weight, totals = self.of_draw / self._by_draw(np.ones_like(reward)), self._by_draw(reward)
        return float(np.sqrt(np.var(weight) * (totals @ totals))) / len(reward)

    def _by_draw(self, values: Floats) -> Floats:
        return values if self.draws is None else group_sum(self.draws, values)


def importance_estimates(reward: Floats, weights: Weights, *, cautious: bool = False) -> list[Estimate]:
    """`cautious` suits a shop, where a few products earn most of the reward."""
    if not weights.of_draw.any():
        return [
            Estimate(name, reason="The log never shows a choice that the policy would make.")
            for name in ("ips", "snips")
        ]
    weight, logged, total = weights.of_row, reward.mean(), float(weights.of_row @ reward)
    earned_any = ((weight != 0) & (reward != 0)).any()
    doubt = weights.doubt or (None if earned_any else "No matching row earned anything, so the interval has no width.")

    def estimate(name: str, divisor: float, expected: Callable[[slice], Floats | float]) -> Estimate:
        value = total / divisor

        def of_value(rows: slice) -> Floats:
            return (weight[rows] * reward[rows] - value * expected(rows)) / divisor

        def of_difference(rows: slice) -> Floats:
            return of_value(rows) - (reward[rows] - logged) / len(reward)

        floor = weights.unseen_error(reward - value * (name == "snips")) if cautious else 0.0
        half_widths = [weights.quantile * max(weights.std_error_of(each), floor) for each in (of_value, of_difference)]
        return Estimate(name, value, half_widths[0], half_widths[1], doubt)

    return [estimate("ips", len(reward), lambda _: 1.0), estimate("snips", weight.sum(), lambda rows: weight[rows])]


def estimates_table(estimates: Iterable[Estimate], weights: Weights | None, logged: float) -> pd.DataFrame:
    rows = []
    for each in estimates:
        difference, percent = each.value - logged, 100 / logged if logged > 0 else np.nan
        (low, high), ends = (
            each.around(each.value, each.half_width),
            each.around(difference, each.difference_half_width),
        )
        rows.append(
            {
                "estimator": each.estimator,
                "estimate": each.value,
                "ci_low": low,
                "ci_high": high,
                "effective_sample_size": weights.effective_draws if weights else 0.0,
                "status": "unsupported" if np.isnan(each.value) else "unreliable" if each.reason else "ok",
                "reason": each.reason,
                "horizon": "sustained" if each.estimator == "sustained" else "one_step",
                "largest_weight": weights.of_row.max() if weights else np.nan,
                "logged_value": logged,
                **dict(
                    zip(("difference", "difference_ci_low", "difference_ci_high"), (difference, *ends), strict=True)
                ),
                **dict(
                    zip(
                        ("percent", "percent_ci_low", "percent_ci_high"),
                        percent * np.array([difference, *ends]),
                        strict=True,
                    )
                ),
            }
        )
    return pd.DataFrame(rows).astype({"reason": "str"})
