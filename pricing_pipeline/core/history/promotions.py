"""The ledger of past promotions: what each earned, once its neighbours' losses and the dip after it are counted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtri

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_sum, ratio
from pricing_pipeline.core.contracts.tables import MEASURE, count, day, flag, interval, number, table, text
from pricing_pipeline.core.errors import some_of
from pricing_pipeline.core.history.baseline import Baseline, baseline_of
from pricing_pipeline.core.history.grid import carried, latest, sum_rows, sum_weeks
from pricing_pipeline.core.history.spells import Spells

PARTS = {
    "own": "on the promoted products, while it ran",
    "neighbours": "on the rest of their categories, while it ran",
    "dip": "in the weeks after it",
}
_EARNED = {
    "extra_units": number("Units beyond those without it, in all.", nullable=True),
    "extra_revenue": number("The same for revenue, net of tax.", nullable=True),
    "extra_margin": number("The same for margin, where there are costs.", nullable=True),
    **interval("the extra margin, or without costs the extra revenue", nullable=True),
    "measure": MEASURE,
    **{f"{part}_units": number(f"Extra units {where}.", nullable=True) for part, where in PARTS.items()},
    **{f"{part}_gain": number(f"Extra in the measure {where}.", nullable=True) for part, where in PARTS.items()},
}
PROMOTIONS = table(
    "promotions",
    "Each past promotion, best first. It measures the cut together with its marketing. No sale counts in two rows.",
    start=day("Its first day."),
    until=day("Its last."),
    **_EARNED,
    advice=text("Repeat or drop, where the interval is clear of zero.", among=("repeat", "drop", "unclear", "unknown")),
    reason=text("Why it has no figure, or cannot be advised.", nullable=True),
    sitewide=flag("Whether most of the shop took part."),
    category=text("Of its products, unless it was sitewide.", nullable=True),
    promoted=text("The first few of its products."),
    products=count("How many there were."),
    stores=count("In how many stores."),
    discount=number("The mean cut, as a share of the regular price."),
)
PROMOTION_TOTAL = table(
    "promotion_total",
    "The sum of the promotions that have a figure, in one row.",
    promotions=count("How many were found."),
    measured=count("Those that have a figure."),
    **_EARNED,
    reason=text("Why none could be looked for.", nullable=True),
)
SALE_WEEKS = table(
    "sale_weeks",
    "The whole shop in its sitewide sales, in the week after each, and at other times.",
    kind=text("Of period.", among=("ordinary", "sale", "following")),
    days=count("Of that kind."),
    units=number("Per day."),
    revenue=number("Per day, net of tax."),
    margin=number("Per day, where there are costs.", nullable=True),
    conversion=number("Units per visit, where visits are logged.", nullable=True),
)
_LEAST_CLEAN_WEEKS, _CLEAN_WITHIN_WEEKS = 2, 13
_MOST_UNMEASURED = 0.2  # of a promotion's sales
_DOUBT_OF_A_GUESSED_MARGIN = 0.25
_NO_BASELINE = "There is no clean baseline: its products are nearly always on promotion, or just off one."
_AVERAGES = (
    "Most cuts in price here rest on an order or two, so a promotion cannot be told from a bulk order or a coupon. "
    "Log the price on display, by week if sales are few."
)
_TOO_EARLY = "The weeks after it are not all in the logs, so its dip is not yet counted in full."
_NO_CONTROL = "The whole shop took part, so what the sale did cannot be told from a holiday or a season on those dates."


@dataclass(frozen=True)
class _Shares:
    """Gives each cell's sales to one promotion, or parts them among those that ran beside it. An entry is a piece."""

    event: Ints
    part: Ints
    series: Ints
    period: Ints
    fraction: Floats
    is_of_the_rest: Bools  # the piece is of all its group's cells that are neither promoted nor in their own dip
    is_rest: Bools  # series by periods
    group: Ints

    def of(self, amounts: Floats, beside: Floats | float = 0.0) -> Floats:
        """`beside` is the part of a cell in its own dip that a running promotion took."""
        rest = sum_rows(self.group, np.where(self.is_rest, amounts, beside))[self.group[self.series], self.period]
        return self.fraction * np.where(self.is_of_the_rest, rest, (amounts - beside)[self.series, self.period])


def review(spells: Spells) -> dict[str, pd.DataFrame]:
    """The tables promotions, promotion_total and sale_weeks."""
    if not spells.count:
        nothing = {"promotions": 0, "measured": 0, "measure": "revenue", "reason": _AVERAGES}
        return {"promotion_total": pd.DataFrame([nothing] * spells.are_averages)}
    grid, is_sitewide = spells.grid, spells.is_sitewide
    measure = "margin" if grid.has_cost[spells.is_promoted.any(axis=1)].all() else "revenue"
    ledger, is_clean = _described(spells), _has_baseline(spells)
    # In a sitewide sale no category can vouch for another, so the shop is fitted as one.
    kinds = [(is_sitewide, np.zeros_like(grid.category)), (~is_sitewide, grid.category)]
    fitted = [(events, baseline_of(spells, category)) for events, category in kinds if (events & is_clean).any()]
    dip_periods = sum(
        (events * baseline.dip_weeks * grid.week for events, baseline in fitted), np.zeros_like(is_clean, int)
    )
    shares = _shares(spells, dip_periods)
    parts = [_earned(spells, shares, baseline, events & is_clean, measure) for events, baseline in fitted]
    ledger = ledger.join(pd.concat([each for each, _ in parts] or [pd.DataFrame()])).reindex(
        columns=list(PROMOTIONS.columns)
    )
    has_figure = ledger["ci_low"].notna()
    is_whole = _dip_is_seen(spells, dip_periods)
    reason = pd.Series(_TOO_EARLY, ledger.index).mask(is_whole).mask(is_sitewide, _NO_CONTROL)
    ledger["reason"] = reason.where(has_figure, _NO_BASELINE)
    # Sales are held when demand is high, which flatters them: a loss is still a loss, but a gain proves nothing.
    has_paid = is_whole & ~is_sitewide & (ledger["ci_low"] > 0)
    verdicts = {"unknown": ~has_figure, "drop": ledger["ci_high"] < 0, "repeat": has_paid}
    ledger = ledger.assign(advice=np.select(list(verdicts.values()), list(verdicts), "unclear"), measure=measure)
    total = ledger[list(_EARNED)].drop(columns="measure").sum(min_count=1)
    total[["ci_low", "ci_high"]] = _around(total[f"extra_{measure}"], sum(variance for _, variance in parts))
    return {
        "promotions": ledger.sort_values(f"extra_{measure}", ascending=False, kind="stable"),
        "promotion_total": pd.DataFrame(
            [{**total, "promotions": len(ledger), "measured": has_figure.sum(), "measure": measure}]
        ),
        "sale_weeks": _sale_weeks(spells),
    }


def _earned(
    spells: Spells, shares: _Shares, baseline: Baseline, events: Bools, measure: str
) -> tuple[pd.DataFrame, float]:
    """A row for each of these promotions that has a baseline, and the variance of their sum."""
    grid, size = spells.grid, spells.count
    is_counted = grid.is_known & ~spells.is_unsettled
    is_blank = is_counted & np.isnan(baseline.units)
    events = events & (group_sum(shares.event, shares.of(is_blank * 1.0), size) == 0)
    sold, usual = grid.units * is_counted, np.nan_to_num(baseline.units) * is_counted
    # A supplier may fund a promotion, so the cost without it is the one from before.
    regular_cost = carried(np.where(spells.is_promoted, np.nan, grid.cost))
    each_earns: dict[str, tuple[Any, Any]] = {
        "units": (1, 1),
        "revenue": (grid.price * grid.net_share, spells.regular * grid.net_share),
    }
    if measure == "margin":
        net, regular = each_earns["revenue"]
        # A neighbour with no cost still loses margin, so it is taken to have the shop's usual rate.
        guessed = regular * np.nanmedian(regular_cost[:, 0] / regular[:, 0])
        cost, regular_cost = (np.where(np.isnan(each), guessed, each) for each in (grid.cost, regular_cost))
        each_earns["margin"] = net - cost, regular - regular_cost
    taken, columns = usual * np.expm1(baseline.beside) * ~spells.is_promoted * ~shares.is_rest, {}
    for outcome, (actual, regular) in each_earns.items():
        extra = shares.of(sold * actual - usual * regular, taken * regular)
        by_part = group_sum(shares.event * len(PARTS) + shares.part, extra, size * len(PARTS)).reshape(size, -1)
        columns[f"extra_{outcome}"] = by_part.sum(axis=1)
        if outcome in ("units", measure):
            columns |= {
                f"{part}_{'units' if outcome == 'units' else 'gain'}": by_part[:, at] for at, part in enumerate(PARTS)
            }

    actual, regular = each_earns[measure]
    level = np.where(spells.is_promoted, np.maximum(sold, usual), usual)
    noise, worth = baseline.dispersion * level * actual**2, np.abs(usual * regular)
    for sharing, shock in baseline.shocks:
        in_week = sum_weeks(sum_rows(sharing, worth), spells.week).astype(np.float32)
        noise += shock * worth * in_week[sharing][:, spells.week]
    by_chance = group_sum(shares.event, shares.of(noise), size)
    if measure == "margin" and not grid.has_cost.all():
        guessed = shares.of((sold * actual - usual * regular) * ~grid.has_cost[:, None])
        by_guess = _DOUBT_OF_A_GUESSED_MARGIN * group_sum(shares.event, guessed, size)
    else:
        by_guess = np.zeros(size)
    own = events[shares.event]
    pieces = shares.series[own], spells.week[shares.period[own]], shares.of(usual * regular)[own]
    variance = by_chance + by_guess**2 + baseline.variance(shares.event[own], *pieces, size)
    columns["ci_low"], columns["ci_high"] = _around(columns[f"extra_{measure}"], variance)
    together = baseline.variance(np.zeros(own.sum(), np.intp), *pieces, 1).item()
    return pd.DataFrame(columns)[events], by_chance[events].sum() + by_guess[events].sum() ** 2 + together


def _around(estimate: Floats, variance: Floats | float) -> tuple[Floats, Floats]:
    half_width = ndtri(0.975) * np.sqrt(variance)
    return estimate - half_width, estimate + half_width


def _last_event(event: Ints, dip_periods: Ints) -> Ints:
    """For each cell outside a promotion, the one in its row whose dip it lies in, or -1."""
    ended = latest(event >= 0)
    last = np.take_along_axis(event, ended.clip(0), axis=1)
    return np.where((event < 0) & (np.arange(event.shape[1]) - ended <= dip_periods[last]), last, -1)


def _shares(spells: Spells, dip_periods: Ints) -> _Shares:
    group, own_dip = spells.group, _last_event(spells.event, dip_periods)
    series, period = promoted = np.nonzero(spells.is_promoted)
    event, cell = spells.event[promoted], (group[series], period)
    weight = spells.depth[promoted] * (spells.weight[series] + 1e-6)
    in_cell = cell[0] * spells.grid.n_periods + period
    fraction = weight / group_sum(in_cell, weight)[in_cell]
    # The rest of a group in the weeks after go to its largest promotion.
    leading = np.full((spells.groups, spells.grid.n_periods), -1)
    order = np.argsort(weight, kind="stable")
    leading[cell[0][order], period[order]] = event[order]
    group_dip, member = _last_event(leading, dip_periods), np.zeros(spells.groups, np.intp)
    member[group] = np.arange(len(group))
    in_dip, (groups, later) = np.nonzero(own_dip >= 0), np.nonzero(group_dip >= 0)
    pieces: list[tuple[Any, ...]] = [  # event, part, series, period, fraction, is_of_the_rest
        (event, 0, series, period, 1.0, False),
        (event, 1, series, period, fraction, True),
        (own_dip[in_dip], 2, *in_dip, 1.0, False),
        (group_dip[groups, later], 2, member[groups], later, 1.0, True),
    ]
    columns = map(np.concatenate, zip(*(np.broadcast_arrays(*each) for each in pieces), strict=True))
    return _Shares(*columns, is_rest=~spells.is_promoted & (own_dip < 0), group=group)  # type: ignore[misc]


def _has_baseline(spells: Spells) -> Bools:
    """By promotion: whether its products have weeks nearby that are neither in a promotion nor just after one."""
    grid, cells = spells.grid, np.nonzero(spells.is_promoted)
    is_clean = spells.is_free & (_last_event(spells.event, np.full(spells.count, grid.week)) < 0)
    span = 2 * _CLEAN_WITHIN_WEEKS * grid.week + 1
    nearby = np.rint(span * uniform_filter1d(is_clean.astype(np.float32), span, mode="constant")[cells])
    is_blind = (nearby < _LEAST_CLEAN_WEEKS * grid.week) | (spells.weight[cells[0]] == 0)
    sold, event = grid.units[cells] + 1e-6, spells.event[cells]
    return group_sum(event, sold * is_blind) <= _MOST_UNMEASURED * group_sum(event, sold)


def _dip_is_seen(spells: Spells, dip_periods: Ints) -> Bools:
    """By promotion: whether the logs reach through the first two weeks of its dip, with no experiment in them."""
    series, period = cells = np.nonzero(spells.is_promoted)
    event, last = spells.event[cells], spells.grid.n_periods - 1
    ahead = period + np.minimum(dip_periods, 2 * spells.grid.week)[event]
    return group_sum(event, (ahead > last) | spells.grid.is_drawn[series, ahead.clip(max=last)]) == 0


def _described(spells: Spells) -> pd.DataFrame:
    grid = spells.grid
    series, period = cells = np.nonzero(spells.is_promoted)
    cut, weight = -np.expm1(-spells.depth[cells]), spells.weight[series] + 1e-6
    rows = pd.DataFrame({"event": spells.event[cells], "series": series, "period": period})
    by_event, members = rows.groupby("event"), rows.drop_duplicates(["event", "series"])
    members = grid.ids.iloc[members["series"]].assign(event=members["event"].to_numpy())
    products = members.drop_duplicates(["event", "product_id"])
    names = pd.Series(products["product_id"].to_numpy(object)).groupby(products["event"].to_numpy())
    return pd.DataFrame(
        {
            "start": grid.first_day(by_event["period"].min().to_numpy()),
            "until": grid.last_day(by_event["period"].max().to_numpy()),
            "sitewide": spells.is_sitewide,
            "category": products.groupby("event")["category"].first().mask(spells.is_sitewide),
            "promoted": names.agg(lambda each: some_of(each, 3)),
            "products": names.size(),
            "stores": members.groupby("event")["store_id"].nunique(dropna=False),
            "discount": ratio(*(group_sum(spells.event[cells], each) for each in (cut * weight, weight))),
        }
    )


def _sale_weeks(spells: Spells) -> pd.DataFrame:
    grid, is_sale = spells.grid, spells.is_sale
    if not is_sale.any():
        return pd.DataFrame()
    is_following = _last_event(is_sale[None] - 1, np.array([grid.week]))[0] >= 0
    net = grid.units * grid.price * grid.net_share
    sums = {"units": grid.units, "revenue": net, "margin": net - grid.units * grid.cost}
    periods = pd.DataFrame({name: each.sum(axis=0, dtype=float) for name, each in sums.items()}).assign(
        days=grid.calendar.period_days,
        sessions=np.nan if grid.sessions is None else grid.sessions,
        kind=pd.Categorical.from_codes(np.where(is_sale, 1, 2 * is_following), ["ordinary", "sale", "following"]),
    )
    is_history = grid.is_logged.any(axis=0) & (2 * spells.is_unsettled.sum(axis=0) < grid.is_logged.sum(axis=0))
    total = periods[is_history].groupby("kind").sum(min_count=1)
    per_day = total[list(sums)].div(total["days"], axis=0)
    return per_day.assign(
        days=total["days"], conversion=total["units"] / total["sessions"].where(total["sessions"] > 0)
    ).reset_index()
