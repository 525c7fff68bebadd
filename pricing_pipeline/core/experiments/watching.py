"""Read a rollout: the plan's lift over its holdout, with an interval that holds however often it is looked at.

The unit is the group that was drawn, since groups drift apart for months. At each look, a group's earnings since the
start, over its usual earnings, are regressed on its arm and on how it was moving before. Groups weigh by what they
usually earn, so the lift is that of the total.

How many standard errors wide the interval must be depends on how closely the looks move together. So arms are drawn
again many times, as random weights on the groups' residuals, and the boundary at each look is the lowest that no more
than alpha t / (t + r) of those draws have crossed by day t. It is carried over to Student's t at the same tail.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from pricing_pipeline.core.arrays import Bools, Floats, ratio
from pricing_pipeline.core.errors import NotIdentifiedError, counted
from pricing_pipeline.core.experiments.holes import USUAL_DAYS
from pricing_pipeline.core.experiments.rollout import alternates
from pricing_pipeline.core.market.equation import net_price
from pricing_pipeline.core.market.panel import Panel
from pricing_pipeline.core.market.shop import Measure

_ALPHA = 0.025  # short of 5%, since the residuals only come near the groups' true noise
_HALF_SPENT_DAYS, _FIRST_LOOK_DAYS = 14, 5  # r; and the days before it begins, which count for little
_REDRAWS, _HIGHEST_BOUNDARY = 5000, 4.0
_FOR_A_SECOND_TRY = 0.15  # added to the boundary where each arm's own noise is used, as effects may differ by group
_RECENT_DAYS, _YEAR_DAYS = 14, 364
HISTORY_DAYS = _YEAR_DAYS + USUAL_DAYS  # all that a reading uses
_GROUPS_FOR_A_COVARIATE = 8
_SMALLEST_GROUP = 0.05  # of the mean; one that is new or sells at a loss is scaled as this
_DAYS_BEFORE_ADOPTING = 14  # a new price may sell well at first only because it is new
_FEWEST_PAIRS = 3
_SMALLEST_BASE = 0.01  # of its estimate, which keeps the upper end finite


def earnings_by_draw(panel: Panel, rollout: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """A row per date and a column per draw, at whatever prices were charged. Alternating periods have one column."""
    first = rollout.sort_values("date", kind="stable").drop_duplicates(["product_id", "store_id"])
    draw, names = pd.factorize(panel.catalogue.merge(first, "left", ["product_id", "store_id"])["assignment_id"])
    per_unit = panel.price
    if measure == "margin":
        per_unit = net_price(panel.price, panel.catalogue["tax_rate"].to_numpy(float)[panel.series]) - panel.unit_cost
    rows = (draw[panel.series] >= 0) & ~np.isnan(per_unit)
    totals = np.zeros((panel.n_periods, len(names)))
    np.add.at(totals, (panel.period[rows], draw[panel.series[rows]]), (per_unit * panel.units * panel.as_logged)[rows])
    return pd.DataFrame(totals, pd.DatetimeIndex(panel.calendar.date_of(np.arange(len(totals)))), names)


def read_rollout(
    earnings: pd.DataFrame,
    rollout: pd.DataFrame,
    period_days: int,
    holes: pd.DatetimeIndex,
    forecast: pd.Series | None = None,
) -> pd.DataFrame:
    """A row per date since it began, from the earnings up to that date. `forecast` is the plan's lift up to each."""
    start, earnings = rollout["date"].min(), earnings.copy()
    earnings.loc[earnings.index.isin(holes)] = np.nan
    dates = earnings.index[earnings.index >= start]
    if alternates(rollout):
        figures = _read_periods(earnings.sum(axis=1, skipna=False), rollout, dates, period_days)
    else:
        arms = rollout.drop_duplicates("assignment_id").set_index("assignment_id")["arm"].reindex(earnings.columns)
        before = earnings[earnings.index + pd.Timedelta(days=period_days) <= start]
        figures = _read_groups(
            before.to_numpy(), earnings.loc[dates].to_numpy(), arms.eq("plan").to_numpy(), period_days
        )
    table = pd.DataFrame(np.reshape(figures, (-1, 3)), columns=["lift", "ci_low", "ci_high"])
    table.insert(0, "date", dates.astype("datetime64[ns]"))
    # A dip that the plan foresaw is no reason to stop, and a first rush that it foresaw is none to adopt.
    dip = rush = 0.0
    if forecast is not None and len(forecast):
        table["forecast"] = forecast.reindex(dates, method="ffill").to_numpy()
        dip, rush = np.fmin(table["forecast"], 0), np.fmax(table["forecast"] - forecast.iloc[-1], 0)
    is_settled = (dates - start).days + period_days >= _DAYS_BEFORE_ADOPTING
    advice = np.select([table["ci_high"] < dip, is_settled & (table["ci_low"] > rush)], ["stop", "adopt"], "continue")
    return table.assign(advice=pd.array(advice, "str"))


def gaps_in_words(left_out: int, unlogged: int) -> str:
    sentences = {
        f"This leaves out {counted(left_out, 'date')} on which some sales are missing or in doubt.": left_out,
        f"Part of the shop has no sales logged on {counted(unlogged, 'date')}, which counts as selling nothing: if "
        "those sales are only missing, load them before you act.": unlogged,
    }
    return " ".join(sentence for sentence, dates in sentences.items() if dates)


def _read_groups(before: Floats, after: Floats, is_plan: Bools, period_days: int) -> list[tuple[float, float, float]]:
    """From (periods, groups) earnings, which are NaN on a date that is left out."""
    if len(after) and min(is_plan.sum(), (~is_plan).sum()) < 2:
        raise NotIdentifiedError("The logs have fewer than two groups of each arm, so the arms cannot be compared.")
    usual, recent, year = (days // period_days for days in (USUAL_DAYS, _RECENT_DAYS, _YEAR_DAYS))
    latest = before[-usual:]
    size = _sizes(latest)
    windows = before[-recent:], before[-2 * usual : -usual], before[-3 * usual : -2 * usual], before[-2 * recent :]
    covariates = [np.log(_sizes(window) / size) for window in windows if len(_known(window))]
    shares = _known(latest) / size
    steps = np.diff(shares - shares @ size[:, None] / size.sum(), axis=0)
    noise = np.mean(steps**2 * size) / 2 / size if len(steps) else np.zeros(len(size))  # of one period
    readings, looks = [(np.nan, -np.inf, np.inf)], _Looks(len(size))
    counts = np.cumsum(~np.isnan(after).any(axis=1))
    for elapsed, (periods, total) in enumerate(zip(counts, np.nancumsum(after, axis=0), strict=True), 1):
        if np.isnan(after[elapsed - 1]).any():
            readings.append(readings[-1])
            continue
        known = covariates
        if len(before) >= year + usual:
            known = [np.log(_sizes(before[-year:][:elapsed]) / _sizes(before[-year - usual : -year])), *covariates]
        known = known[: len(size) // _GROUPS_FOR_A_COVARIATE]
        sampling = noise * (1 / periods + 1 / max(len(shares), 1))
        boundary = partial(looks.boundary, periods * period_days)
        readings.append(_compare(total / periods / size, is_plan, known, size, sampling, boundary))
    return readings[1:]


class _Looks:
    """Redrawn arms, and which of them have crossed the boundary at some look."""

    def __init__(self, groups: int) -> None:
        self._draws = np.random.default_rng(0).standard_normal((_REDRAWS, groups), np.float32)
        self._has_crossed = np.zeros(_REDRAWS, bool)

    def boundary(self, days: int, residuals: Floats) -> float:
        """In normal standard errors. Call once for each look, in order."""
        distance = np.abs(self._draws @ (residuals / (np.linalg.norm(residuals) or 1)).astype(np.float32))
        counted = max(days - _FIRST_LOOK_DAYS, 0)
        allowed = int(_REDRAWS * _ALPHA * counted / (counted + _HALF_SPENT_DAYS)) - int(self._has_crossed.sum())
        left = np.sort(distance[~self._has_crossed])
        found = float(left[-1 - max(allowed, 0)]) if counted and residuals.any() else _HIGHEST_BOUNDARY
        self._has_crossed |= distance > found
        return found


def _known(earnings: Floats) -> Floats:
    return earnings[~np.isnan(earnings).any(axis=1)]


def _sizes(earnings: Floats) -> Floats:
    mean = np.nansum(earnings, axis=0) / max(len(_known(earnings)), 1)
    return np.maximum(mean, _SMALLEST_GROUP * np.abs(mean).mean()) if mean.any() else np.ones(len(mean))


def _compare(
    outcome: Floats,
    is_plan: Bools,
    covariates: list[Floats],
    size: Floats,
    sampling: Floats,
    boundary: Callable[[Floats], float],
) -> tuple[float, float, float]:
    design = np.c_[is_plan, np.ones(len(size)), *covariates]
    solver = np.linalg.pinv(design * np.sqrt(size)[:, None]) * np.sqrt(size)
    residual, weight = outcome - design @ (solver @ outcome), solver[0]
    variance = sampling + max(np.mean(residual**2 - sampling), 0) + 1e-18
    # What each residual's square would be on average, if the groups had those variances.
    expected = variance * (1 - 2 * np.sum(design * solver.T, axis=1))
    expected += np.einsum("gi,ij,gj->g", design, solver * variance @ solver.T, design)
    parts, surprise = weight**2 * variance, ratio(residual**2, expected)
    own = parts @ surprise
    normal = boundary(np.sign(residual) * np.sqrt(surprise))
    half_width = min(
        _student(normal, len(size) - design.shape[1]) * np.sqrt(max(parts.sum() * surprise.mean(), own)),
        _student(normal + _FOR_A_SECOND_TRY, parts.sum() ** 2 / (parts @ parts) - 1)
        * np.sqrt(max(weight**2 @ sampling, own)),
    )
    return _as_lift(float(np.average(outcome[is_plan], weights=size[is_plan])), float(weight @ outcome), half_width)


def _read_periods(
    earnings: pd.Series, rollout: pd.DataFrame, dates: pd.DatetimeIndex, period_days: int
) -> list[tuple[float, float, float]]:
    """Periods come in pairs, one of each arm in a drawn order. A pair counts once it is over, without its washouts."""
    periods = rollout.drop_duplicates("date").sort_values("date")
    first = periods["date"] + pd.to_timedelta(periods["washout_days"], "D")
    earned = np.full((len(periods), (periods["until"] - first).max().days + 1), np.nan)
    for row, begin, end in zip(earned, first, periods["until"], strict=True):
        row[: len(earnings[begin:end])] = earnings[begin:end]
    is_plan = periods["arm"].eq("plan").to_numpy()
    # A weekday that one period lacks is left out of the other too.
    gaps = earned[is_plan] - earned[~is_plan]
    is_read = ~np.isnan(gaps).all(axis=1)
    plan, gaps = (np.nansum(each, axis=1)[is_read] for each in (np.where(np.isnan(gaps), 0, earned[is_plan]), gaps))
    readings = []
    for pairs in periods["until"].iloc[1::2][is_read].searchsorted(dates + pd.Timedelta(days=period_days)):
        if not pairs:
            readings.append((np.nan, -np.inf, np.inf))
            continue
        half_width = np.inf
        if pairs >= _FEWEST_PAIRS:
            error = gaps[:pairs].std(ddof=1) / np.sqrt(pairs)
            half_width = _student(-ndtri(_ALPHA / 2 / (len(is_read) - _FEWEST_PAIRS + 1)), pairs - 1) * error
        readings.append(_as_lift(plan[:pairs].mean(), gaps[:pairs].mean(), half_width))
    return readings


def _student(normal: float, freedom: float) -> float:
    return float(-stdtrit(max(freedom, 1), ndtr(-normal)))


def _as_lift(earned: float, gain: float, half_width: float) -> tuple[float, float, float]:
    """As shares of what today's prices would have earned."""
    base = earned - gain
    if base <= 0 or not np.isfinite(half_width):
        return (gain / base if base > 0 else np.nan), -np.inf, np.inf
    # What the plan earned is known, so a greater gain goes with a smaller base.
    low = (gain - half_width) / (base + half_width * (earned > 0))
    return gain / base, low, (gain + half_width) / max(base - half_width * (earned > 0), _SMALLEST_BASE * base)
