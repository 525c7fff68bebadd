"""Draw a rollout: the plan's prices, with whole groups that do not compete, or whole periods, left at today's."""

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_codes, group_count, group_sum
from pricing_pipeline.core.errors import InputError, NotIdentifiedError
from pricing_pipeline.core.market.panel import Panel, today_prices
from pricing_pipeline.core.policies.rules import Rules

KEYS = ["product_id", "store_id"]
_FEWEST_IN_AN_ARM, _FEWEST_GROUPS = 2, 6
_SALES_DAYS = 56
_SAME_PRICE = 0.005  # as a share
_TRIES = 200
_PAIRS, _MEASURED_DAYS = 8, 7
_LEFT_AFTER_A_WASHOUT, _LONGEST_WASHOUT_DAYS = 0.2, 28


def standing_of(panel: Panel) -> pd.DataFrame:
    """Each series' price today, and its recent revenue."""
    is_recent = panel.period >= panel.n_periods - panel.calendar.periods_in(_SALES_DAYS)
    return panel.catalogue[[*KEYS, "category"]].assign(
        today_price=today_prices(panel),
        revenue=group_sum(panel.series, is_recent * panel.units * panel.price, panel.n_series),
    )


def draw_holdout(
    standing: pd.DataFrame, spells: pd.DataFrame, share: float, seed: int, units: pd.Series | None = None
) -> pd.DataFrame:
    """`spells` has the plan's prices from the rollout's date on. Series with one of `units` must share an arm."""
    if not 0 < share < 1:
        raise InputError(f"holdout must be a share between 0 and 1, such as 0.25, not {share!r}.")
    standing = _planned(standing.assign(unit=units), spells)
    group, day = _groups(standing, share), spells["date"].min()
    random = np.random.default_rng([seed, day.toordinal()])
    is_fewer, chance = _balanced(group_sum(group, standing["revenue"].to_numpy()), min(share, 1 - share), random)
    arms = standing.assign(
        arm=np.where(is_fewer == (share <= 0.5), "holdout", "plan")[group],
        assignment_prob=np.where(is_fewer, chance, 1 - chance)[group],
        assignment_id=[f"rollout-{day.date()}-{number + 1}" for number in group],
    )
    return _priced(spells.merge(arms, on=KEYS))


def starting_on(spells: pd.DataFrame, start: pd.Timestamp) -> pd.DataFrame:
    """Each series' plan begins when its segment's logs end, and is moved to the start."""
    later = start - spells.groupby(KEYS, dropna=False)["date"].transform("min")
    return spells[[*KEYS, "price"]].assign(date=spells["date"] + later, until=spells["until"] + later)


def draw_periods(
    standing: pd.DataFrame, spells: pd.DataFrame, memory_days: float, seed: int, rules: Rules
) -> pd.DataFrame:
    """Pairs of periods, each pair in a drawn order. The plan's periods hold the price that it has for longest."""
    day, washout = spells["date"].min(), washout_days(memory_days)
    if rules.max_step is not None:  # each turn may be only one step from today's price
        spells = spells[spells["date"] == day]
    length, random = washout + _MEASURED_DAYS, np.random.default_rng([seed, day.toordinal()])
    is_plan = (random.integers(2, size=(_PAIRS, 1)) == [0, 1]).ravel()
    periods = pd.DataFrame(
        {
            "date": pd.date_range(day, periods=len(is_plan), freq=f"{length}D"),
            "until": pd.date_range(day + pd.Timedelta(days=length - 1), periods=len(is_plan), freq=f"{length}D"),
            "arm": np.where(is_plan, "plan", "holdout"),
            "assignment_id": [f"rollout-{day.date()}-{number // 2 + 1}" for number in range(len(is_plan))],
        }
    )
    days = spells.assign(days=spells["until"] - spells["date"]).groupby([*KEYS, "price"], dropna=False)["days"].sum()
    prices = days.sort_values(kind="stable").reset_index().drop_duplicates(KEYS, keep="last")
    rows = _planned(standing, spells).merge(prices, on=KEYS).merge(periods, "cross")
    return _priced(rows.assign(assignment_prob=0.5, washout_days=washout))


def can_hold_out(series: pd.DataFrame, share: float = 0.25) -> bool:
    """From each one's category, store_id and unit."""
    try:
        return bool(len(series) and len(_groups(series, share)))
    except NotIdentifiedError:
        return False


def washout_days(memory_days: float) -> int:
    """Whole weeks, after which little is left of a memory that lasts so many days on average."""
    return int(np.clip(7 * np.ceil(-np.log(_LEFT_AFTER_A_WASHOUT) * memory_days / 7), 7, _LONGEST_WASHOUT_DAYS))


def alternates(rollout: pd.DataFrame) -> bool:
    return "washout_days" in rollout and bool(rollout["washout_days"].notna().any())


def _planned(standing: pd.DataFrame, spells: pd.DataFrame) -> pd.DataFrame:
    both = spells.merge(standing, on=KEYS)
    if np.allclose(both["price"], both["today_price"], rtol=0, atol=0.005):
        raise NotIdentifiedError("The plan changes no price from today's, so there is nothing to roll out.")
    return standing.merge(spells[KEYS].drop_duplicates(), on=KEYS)


def _priced(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(plan_price=rows["price"], price=rows["price"].where(rows["arm"] == "plan", rows["today_price"]))
    return rows.sort_values([*KEYS, "date"], ignore_index=True)


def _groups(standing: pd.DataFrame, share: float) -> Ints:
    """Categories or stores, whichever are more; failing those, each category of each store."""
    category, store, unit = (
        pd.factorize(standing[name], use_na_sentinel=False)[0] for name in ("category", "store_id", "unit")
    )
    cell, has_units = group_codes(category, store), standing["unit"].notna().any()

    def holds(outer: Ints, inner: Ints) -> bool:
        return group_count(group_codes(outer, inner)) == group_count(inner)

    options = [*sorted((category, store), key=group_count, reverse=True), cell]
    if has_units:
        options = [each for each in (*options, unit) if holds(each, unit) and holds(each, cell)]
    needed = max(_FEWEST_GROUPS, int(np.ceil(_FEWEST_IN_AN_ARM / min(share, 1 - share))))
    for groups in options:
        if group_count(groups) >= needed:
            return groups
    raise NotIdentifiedError(
        f"There are too few groups for a holdout: it needs {needed} categories or stores that do not compete and "
        f"can be priced apart, and this shop has {max(map(group_count, options), default=1)}. Use alternating "
        "periods instead: the whole shop takes turns at the plan's prices and today's, and a washout after each change "
        "is not counted. Add --alternate to `pricing rollout`, or alternate=True in Python."
    )


def _balanced(size: Floats, share: float, random: np.random.Generator) -> tuple[Bools, Floats]:
    """One group from each block of like size, and each group's chance of that.

    One uniform number, turned by an offset for each block, picks them all. The offsets are those under which any number
    gives much the same total, so the arms are balanced and every group still has its block's plain chance.
    """
    blocks = np.array_split(np.argsort(-size, kind="stable"), max(round(share * len(size)), 1))
    lengths = np.array([len(block) for block in blocks])
    members = np.concatenate([random.permutation(block) for block in blocks])

    def picked(turn: Floats) -> Ints:
        return members[np.cumsum(lengths) - lengths + (turn % 1 * lengths).astype(np.intp)]

    offsets, turns = random.random((_TRIES, len(blocks))), np.arange(lengths.max()) / lengths.max()
    totals = size[picked(offsets[:, None] + turns[:, None])].sum(axis=2)
    is_picked, chance = np.zeros(len(size), bool), np.zeros(len(size))
    is_picked[picked(offsets[totals.std(axis=1).argmin()] + random.random())] = True
    chance[members] = np.repeat(1 / lengths, lengths)
    return is_picked, chance
