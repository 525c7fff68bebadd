"""What changed stores or products would have sold, forecast from how the untouched ones moved.

Each store is first set against its own usual share of every product's sales. What is left of its path is forecast by
kriging, under a covariance of weeks that is part that of the controls' paths, and part a lasting drift plus noise. This
is a ridge regression on the controls that leans on the latest weeks. Forecasting each control in turn gives the error.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import chdtri, stdtrit

from pricing_pipeline.core.arrays import Bools, Floats

_FOLDS = 10
# The weight of drift and noise beside the controls' covariance, and of drift beside noise.
_SHAPES = np.array(list(product((0.1, 0.5, 2.0, 8.0), (0.02, 0.4, 3.0))))
_POOLING = np.array([[0.0], [0.25], [0.5], [0.75]])
_DRIFT_WEEKS = 20
_ENOUGH_TO_DIFFER = 5
_FREE_LEVEL = 100.0
_AGREE_WITHIN = 2.0  # standard errors
_MOST_PLACEBOS, _PLACEBO_ALARM = 4, 0.002
_TINY = 1e-6


@dataclass(frozen=True)
class Sales:
    """One outcome, as stores (or products) by weeks. All are zero in a gap."""

    actual: Floats
    usual: Floats
    size: Floats  # what errors grow with: usual units, or usual revenue

    def only(self, rows: Bools | slice = slice(None), weeks: int | None = None) -> "Sales":
        return Sales(*(table[rows, :weeks] for table in (self.actual, self.usual, self.size)))

    @property
    def paths(self) -> Floats:
        departure = (self.actual - self.usual) / np.where(self.size > 0, self.size, np.nan)
        return pd.DataFrame(departure.T).interpolate(limit_direction="both").fillna(0).to_numpy().T


@dataclass(frozen=True)
class Reading:
    lift: float
    ci_low: float
    ci_high: float
    std_error: float  # were there no effect
    expected: Floats  # by week, without the change
    placebos: Floats  # the lifts found where there was none
    placebos_fail: bool


@dataclass(frozen=True)
class _Forecast:
    lift: float
    std_error: float
    expected: Floats
    loadings: Floats  # of each changed row's standard error, on the lift
    scores: Floats  # each control's error, in its own standard errors
    shape: Floats


def compare(sales: Sales, evened: Sales, is_changed: Bools, before: int) -> Reading:
    """`evened` counts the best sellers for less. The first `before` weeks came before the change.

    The interval is that of the plain total. A few weeks and products make most of that total's noise, so the lift moves
    toward the steadier one of `evened`, as far as the two agree.
    """
    total, steady = _forecast(sales, is_changed, before), _forecast(evened, is_changed, before, evenly=True)
    growth = max(1 + total.lift, np.sqrt(max(1 + total.lift, 0.25)))  # of the noise, with the sales
    apart = np.outer(total.scores, total.loadings) - np.outer(steady.scores, steady.loadings)
    allowed, gap = _AGREE_WITHIN * growth * np.sqrt((apart**2).mean(axis=0).sum()), total.lift - steady.lift
    lift = total.lift - np.nan_to_num(gap * min(1, (allowed / max(abs(gap), _TINY)) ** 2))

    length = min(sales.actual.shape[1] - before, max(before // _MOST_PLACEBOS, 1))
    starts = range(before - length, max(before // 3, 3), -length)[:_MOST_PLACEBOS]
    placebos = [_forecast(sales.only(weeks=at + length), is_changed, at, shapes=total.shape) for at in starts]
    placebos = [each for each in placebos if np.isfinite(each.lift)]
    misses = np.array([each.lift / each.std_error for each in placebos])
    squares, leaning = (misses**2).sum(), misses.sum() ** 2 / max(len(misses), 1)
    # Placebos that miss by more than the controls do show an error that the changed stores share.
    std_error = total.std_error * np.sqrt(max(1, squares / (len(placebos) + 1)))
    half_width = stdtrit(len(total.scores) - 1, 0.975) * std_error * growth
    expected = total.expected.copy()
    expected[before:] *= (1 + total.lift) / (1 + lift) if lift > -1 else 1
    return Reading(
        float(np.clip(lift, total.lift - half_width, total.lift + half_width)),
        total.lift - half_width,
        total.lift + half_width,
        std_error,
        expected,
        np.array([each.lift for each in placebos]),
        squares > chdtri(len(placebos), _PLACEBO_ALARM) or leaning > chdtri(1, _PLACEBO_ALARM),
    )


def usual_error(sales: Sales, is_changed: Bools, before: int) -> float:
    """The standard error of the lift, where there is none."""
    return _forecast(sales, is_changed, before).std_error


def _forecast(
    sales: Sales, is_changed: Bools, before: int, *, evenly: bool = False, shapes: Floats = _SHAPES
) -> _Forecast:
    paths, changed = sales.paths, sales.only(is_changed)
    weight = (sales.size > 0) * 1.0 if evenly else sales.size
    over_weeks = weight[:, before:] / np.maximum(weight[:, before:].sum(axis=1, keepdims=True), _TINY)
    controls = np.flatnonzero(~is_changed)
    fold = np.arange(len(controls)) % _FOLDS
    errors, spreads = np.empty((2, len(shapes), len(controls)))
    for each in range(fold.max() + 1):
        own = controls[fold == each]
        forecast, spreads[:, fold == each] = _krige(paths[controls[fold != each]], paths[own], before, shapes)
        errors[:, fold == each] = ((paths[own] - forecast)[..., before:] * over_weeks[own]).sum(axis=-1)
    best = ((errors / paths[controls, :before].std(axis=1).clip(_TINY)) ** 2).mean(axis=1).argmin()
    # A bridged gap hides noise before the change, and leaves fewer weeks to average after it.
    is_open = sales.size > 0
    thinness = (is_open[:, :before].mean(axis=1) * is_open[:, before:].mean(axis=1)).clip(0.05) ** -0.5
    errors, spreads, shape = errors[best], spreads[best] * thinness[controls], shapes[best, None]
    # A row's own past is a noisy guide to its error, so the usual one is mixed in, as far as the controls bear out.
    mixed = (1 - _POOLING) * spreads**2 + _POOLING * (typical := np.median(spreads**2))
    pooling = (np.log(mixed).mean(axis=1) + np.log((errors**2 / mixed).mean(axis=1) + _TINY)).argmin()
    scores = errors / np.sqrt(mixed[pooling])

    (forecast,), (own_spread,) = _krige(paths[controls], paths[is_changed], before, shape)
    spread = np.sqrt((1 - _POOLING[pooling]) * (own_spread * thinness[is_changed]) ** 2 + _POOLING[pooling] * typical)
    expected = changed.usual + changed.size * forecast
    share = (over_weeks[is_changed].sum(axis=1) / spread) if evenly else changed.size[:, before:].sum(axis=1)
    counts = (share[:, None] * over_weeks[is_changed]) / np.maximum(changed.size[:, before:], _TINY)
    baseline = (counts * expected[:, before:]).sum()
    if not baseline > 0:
        return _Forecast(np.nan, np.nan, expected.sum(axis=0), share * np.nan, scores, shape)
    together = share @ paths[is_changed] / share.sum()
    shared = _krige(paths[controls], together[None], before, shape)[1].item() * share.sum()
    # Changed rows that move together, as those of one region do, have an error that does not average out.
    loadings = share * spread / baseline * max(1, shared / np.linalg.norm(share * own_spread))
    # Choosing the shape and the pooling flatters the controls' errors by about one of them.
    std_error = max(np.sqrt((scores**2).sum() / (len(scores) - 1) * (loadings**2).sum()), _TINY)
    lift = (counts * changed.actual[:, before:]).sum() / baseline - 1
    if len(share) >= _ENOUGH_TO_DIFFER:
        # One changed store that jumps, as when a rival opens beside it, shows only among the changed.
        apart = (counts * (changed.actual - expected * (1 + lift))[:, before:]).sum(axis=1) / baseline
        own_variance, own_weight = len(share) * apart.var(ddof=1) / max(1 + lift, 1) ** 2, len(share) / len(paths)
        std_error = np.sqrt(std_error**2 + own_weight * max(own_variance - std_error**2, 0))
    return _Forecast(lift, std_error, expected.sum(axis=0), loadings, scores, shape)


def _krige(controls: Floats, paths: Floats, before: int, shapes: Floats) -> tuple[Floats, Floats]:
    """Under each shape: the paths as forecast from their first weeks, and how much each surprised in those."""
    centred = controls - controls[:, :before].mean(axis=1, keepdims=True)
    weight = 1 / (centred[:, :before].var(axis=1) + np.median(centred[:, :before].var(axis=1)) + _TINY)
    common = weight @ centred / weight.sum()
    centred -= common
    centred /= np.sqrt((centred**2).mean(axis=1, keepdims=True)).clip(_TINY)
    weeks = np.arange(paths.shape[1])
    drift = np.exp(-np.abs(weeks[:, None] - weeks[:before]) / _DRIFT_WEEKS)
    rest, lasting = shapes.T[:, :, None, None]
    signal = centred.T @ centred[:, :before] / len(centred) + _FREE_LEVEL + rest * lasting * drift
    past = (paths - common)[:, :before]
    solved = np.linalg.solve(signal[:, :before] + rest * np.eye(before), past.T)
    surprise = np.sqrt((solved * past.T).mean(axis=1).clip(_TINY**2))
    return common + (signal @ solved).mT, surprise
