"""Find days, arms and products whose sales cannot be believed.

Suspect rows are kept out of the expectation, everything is tested again, and this repeats until the
suspects stay the same, so that a broken feed cannot hide in a baseline that it has bent.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_first, group_sum, ratio
from pricing_pipeline.core.checks.expectation import (
    SALE_DEPTH,
    Expectation,
    expect,
    regressors,
    robust_spread,
    sale_depth,
    surprise,
)
from pricing_pipeline.core.demand.outcome import Outcome
from pricing_pipeline.core.demand.sample import Sample

_ABOVE_LIST = 1.01
_PLAIN_DEVIANCE = 20
_FEWEST_TO_MEASURE_SPREAD = 30
Kind = Literal["day", "arm", "row", "week"]

# The chance that a clean log has a group flagged as too high, and as too low. A feed that drops
# to nothing is plain at any level, so most of the allowance goes to finding a doubled arm.
_FALSE_ALARMS = {"arm": (0.02, 0.0005), "day": (0.001, 0.001), "row": (0.001, 0.001), "week": (0.001, 0.001)}
_SMALLEST_RATIO = 1.3  # a smaller gap is no broken feed, however certain
_LEANING_Z = 2.5
_NEIGHBOURING_DAYS = 29
_MAX_ROUNDS = 12
_ABRUPT = 0.5  # of a run's largest gap, within two cells of its edge
_DEEPEST_THRESHOLD = 0.4  # the share of its expected sales that a product may keep above a rival's price
_DAYS_A_YEAR = (364, 365, 366)


@dataclass(frozen=True)
class Anomalies:
    """Groups of the sample's rows. All but `cell` have an entry per group."""

    kind: Kind
    cell: Ints  # per row
    tested: Bools  # per row
    observed: Outcome
    expected: Floats
    z: Floats
    flagged: Bools
    excused: Bools  # flagged, but with an innocent explanation

    @property
    def rows(self) -> Bools:
        return self.flagged[self.cell] & self.tested


def find_anomalies(sample: Sample, rung: Ints) -> list[Anomalies]:
    terms, on_sale = regressors(sample), sale_depth(sample) > SALE_DEPTH
    is_randomised = sample.panel.randomised[sample.rows].astype(np.intp)
    arm = group_codes(sample.panel.period[sample.rows], rung + 1, is_randomised)
    week = group_codes(sample.effects.series, sample.week)
    suspect, is_dear = _plainly_broken(sample), (sample.latest_prices.multiplier > _ABOVE_LIST) & (is_randomised > 0)
    period, series = sample.panel.period[sample.rows], sample.effects.series[group_first(week)]
    days_in = np.unique(period) * sample.panel.calendar.period_days
    for _ in range(_MAX_ROUNDS):
        model = expect(sample, terms, (rung + 1) * is_randomised, ~suspect)
        arms = _arms(model, arm, suspect)
        days = _days(model, ~arms.rows, on_sale, days_in)
        tested = ~arms.rows & ~days.rows
        tested &= ~_can_be_real(_cells("week", model, week, tested), series, is_dear, model.has_threshold)[
            week
        ] | all_or_none(model.outcome)
        rows = _cells("row", model, np.arange(len(arm)), tested)
        weeks = _cells("week", model, week, rows.tested & ~rows.rows)
        # Taking a week's worst days out must not clear the others, if they lean the same way.
        lean = group_sum(week, np.sign(rows.z) * rows.flagged) * np.sign(weeks.z)
        weeks = replace(weeks, flagged=weeks.flagged | ((lean >= 1) & (np.abs(weeks.z) > _LEANING_Z)))
        found = arms.rows | rows.rows | weeks.rows | days.rows
        # Real sales always have a few rows on the edge, which change nothing for the others.
        settled = np.sum(found != suspect) <= len(found) // 2000
        suspect = found
        if settled:
            break
    return [days, arms, rows, weeks]


def all_or_none(outcome: Outcome) -> Bools:
    return (outcome.units == 0) | ((outcome.family == "binomial") & (outcome.units == outcome.exposure))


def _plainly_broken(sample: Sample) -> Bools:
    """A first guess with no model: nothing or everything sold, far from the series' other rows."""
    outcome, series = sample.outcome, sample.effects.series
    extreme = all_or_none(outcome)
    usual = ratio(group_sum(series, outcome.units * ~extreme), group_sum(series, outcome.exposure * ~extreme))
    return extreme & (usual[series] > 0) & (outcome.deviance(usual[series] * outcome.exposure) > _PLAIN_DEVIANCE)


def _cells(kind: Kind, model: Expectation, cell: Ints, tested: Bools) -> Anomalies:
    observed, expected = model.totals(cell, tested)
    z = surprise(observed, expected, model.noise(cell, tested))
    flagged = _stands_out(kind, z, observed, expected)
    return Anomalies(kind, cell, tested, observed, expected, z, flagged, np.zeros_like(flagged))


def _can_be_real(weeks: Anomalies, series: Ints, is_dear: Bools, has_threshold: bool) -> Bools:
    """A series' weeks that stand out as its own season would, or its own threshold at a price that was drawn."""
    share = (weeks.observed.units + 0.5) / (weeks.expected + 0.5)
    stands_out = (np.abs(weeks.z) > _LEANING_Z) & (np.abs(np.log(share)) > np.log(_SMALLEST_RATIO))
    # Where most products have a threshold, one that has none there sells more than expected.
    most = 1 / _DEEPEST_THRESHOLD if has_threshold else 1
    is_threshold = (share < most) & (share > _DEEPEST_THRESHOLD) & (group_sum(weeks.cell, ~is_dear) == 0)
    return stands_out & (is_threshold | _is_gradual(series, np.log(share), np.log(share), stands_out))


def _arms(model: Expectation, arm: Ints, suspect: Bools) -> Anomalies:
    """Each arm against the level that the day's other clean rows set."""
    everything, day = np.ones_like(suspect), model.day[group_first(arm)]

    def others(of_arm: Floats) -> Floats:
        return np.maximum(group_sum(day, of_arm)[day] - of_arm, 0)

    residual = group_sum(arm, (model.outcome.units - model.mean) * ~suspect)
    rest = others(group_sum(arm, model.variance * ~suspect))
    rest = np.where(rest > 1e-6, rest, 0)
    shift = np.clip(ratio(group_sum(day, residual)[day] - residual, rest), -2, 2)
    mean, variance = model.outcome.mean_and_variance(model.usual_score + model.day_level[model.day] + shift[arm])
    observed, expected = model.totals(arm, everything)[0], group_sum(arm, mean)
    rescale = ratio(group_sum(arm, variance), group_sum(arm, model.variance))
    own_noise = model.noise(arm, everything) * rescale
    noise = own_noise + ratio(group_sum(arm, variance), rest) ** 2 * others(model.noise(arm, ~suspect))
    z = surprise(observed, expected, noise) * (rest > 0)

    # One wild product is that product's fault, not its arm's.
    beyond = (model.outcome.units - mean) * np.sign(z)[arm]
    wildest = np.zeros(len(z))
    np.maximum.at(wildest, arm, beyond)
    flagged = _stands_out("arm", z, observed, expected) & (group_sum(arm, beyond) - wildest > 1.7 * np.sqrt(noise))

    # A broken arm makes its neighbours look wrong too. Blame the one that is also odd for an ordinary day.
    ordinary = group_sum(arm, model.outcome.mean_and_variance(model.usual_score)[0])
    blame = (np.abs(z) + np.abs(surprise(observed, ordinary, own_noise))) * flagged
    already_out = group_sum(arm, suspect) > np.bincount(arm) / 2
    worst = np.zeros(day.max() + 1)
    np.maximum.at(worst, day, blame * ~already_out)
    flagged &= already_out | (blame >= worst[day])
    return Anomalies("arm", arm, everything, observed, expected, z, flagged, np.zeros_like(flagged))


def _days(model: Expectation, tested: Bools, on_sale: Bools, days_in: Ints) -> Anomalies:
    """Each day's level against the days around it, sale days beside sale days."""
    by_regime = pd.Series(model.day_level).groupby(on_sale)
    around = by_regime.transform(lambda level: level.rolling(_NEIGHBOURING_DAYS, 1, center=True).median()).to_numpy()
    mean, variance = model.outcome.mean_and_variance(model.usual_score + around[model.day])
    observed = model.totals(model.day, tested)[0]
    expected, weight = group_sum(model.day, mean * tested), group_sum(model.day, variance * tested)
    # The days' own spread is estimated from few days, so it is given room to be larger.
    spread = robust_spread(model.day_level - around) * (1 + 2 / np.sqrt(len(around)))
    sampling = weight + model.shock * group_sum(model.day, variance**2 * tested)
    z = surprise(observed, expected, np.maximum(sampling, (spread * weight) ** 2))
    flagged = _stands_out("day", z, observed, expected) & (np.bincount(model.day, tested) > 1)
    gap = model.day_level - around
    is_season = _is_gradual(np.zeros(len(gap), np.intp), model.day_level, gap, flagged)
    for side in (gap > np.log(_SMALLEST_RATIO) / 2, gap < -np.log(_SMALLEST_RATIO) / 2):
        yearly = days_in[side, None] + np.outer([1, -1], _DAYS_A_YEAR).ravel()
        is_season |= side & np.isin(days_in, yearly)
    flagged &= ~is_season | all_or_none(observed)
    return Anomalies("day", model.day, tested, observed, expected, z, flagged, on_sale & ~all_or_none(observed))


def _stands_out(kind: Kind, z: Floats, observed: Outcome, expected: Floats) -> Bools:
    tested = z[z != 0]
    if not len(tested):
        return np.zeros(len(z), bool)
    spread = max(robust_spread(tested), 1.0) if len(tested) >= _FEWEST_TO_MEASURE_SPREAD else 1.0
    is_large = (observed.units > _SMALLEST_RATIO * expected) | (_SMALLEST_RATIO * observed.units < expected)
    above, below = spread * -ndtri(np.array(_FALSE_ALARMS[kind]) / len(tested))
    is_rare = (z > above) | (z < -below)
    return is_rare & (is_large | all_or_none(observed))


def _is_gradual(owner: Ints, level: Floats, gap: Floats, flagged: Bools) -> Bools:
    """For cells in order of owner and time: whether each is in a run of flagged ones that builds up or tapers off.

    A feed breaks and is mended at once. A season comes on by degrees.
    """
    joined = flagged[1:] & flagged[:-1] & (owner[1:] == owner[:-1]) & (gap[1:] * gap[:-1] > 0)
    starts, ends = np.flatnonzero(flagged & ~np.r_[False, joined]), np.flatnonzero(flagged & ~np.r_[joined, False])
    is_gradual = np.zeros(len(flagged), bool)
    if len(starts):
        tapers, largest = np.zeros(len(starts), bool), np.maximum.reduceat(np.abs(gap) * flagged, starts)
        for edge, way in ((starts, -1), (ends, 1)):
            # Two cells out, since a fault may begin part of the way through one.
            outside = np.clip(edge + way * np.array([[1], [2]]), 0, len(level) - 1)
            jump = np.max((level[edge] - level[outside]) * np.sign(gap[edge]), axis=0)
            tapers |= (
                (owner[outside] == owner[edge]).all(axis=0) & (outside[0] != outside[1]) & (jump < _ABRUPT * largest)
            )
        is_gradual[flagged] = tapers.repeat(ends - starts + 1)
    return is_gradual
