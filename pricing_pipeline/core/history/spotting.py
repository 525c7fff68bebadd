"""Find lasting changes of price, in some stores or on some products, that could be read as tests."""

import json
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter1d

from pricing_pipeline.core.arrays import Bools, Floats, Ints, distinct_count, group_any, group_sum, ratio
from pricing_pipeline.core.contracts.tables import count, day, flag, number, table, text
from pricing_pipeline.core.history.grid import Grid, carried, sum_rows
from pricing_pipeline.core.history.spells import Spells
from pricing_pipeline.core.history.store_tests import LEAST_CONTROLS, LEAST_WEEKS_BEFORE

TEST_CANDIDATES = table(
    "test_candidates",
    "Lasting changes of price that look like a test, the clearest first.",
    start=day("The first day of the new prices."),
    until=day("The last, if they were undone.", nullable=True),
    price_change=number("As a share."),
    stores=count("In how many stores."),
    products=count("On how many products."),
    is_in_stores=flag("Whether other stores kept their prices, which makes the better test."),
    weekly_revenue=number("Of what was changed."),
    settings=text("What to add to pricing.toml to read it."),
)
_WEEKS_BEFORE, _WEEKS_AFTER = 6, 4
_LEAST_STEP, _CLEAR_OF_NOISE = 0.019, 3.0  # in logs; and in standard deviations of the price on either side
_NEARLY_ALL = 0.8
_MOST = 20


@dataclass(frozen=True)
class _Block:
    """Some products in some stores, whose prices stepped together."""

    period: int
    undone: int | None
    size: float
    stores: Bools  # by series, as is `products`
    products: Bools


def spot_tests(spells: Spells, *, is_part_of_a_shop: bool = False) -> pd.DataFrame:
    grid, rows = spells.grid, []
    regular = np.log(carried(np.where(spells.is_unsettled, np.nan, spells.regular)))
    blocks = [each for each in _blocks(grid, regular) if not _follows_draws(spells, each)]
    if grid.store.max() >= LEAST_CONTROLS and not grid.is_drawn.any():
        # Where promotions hide the regular price, a store's prices still stand out from the chain's.
        prices = pd.DataFrame(np.where(grid.is_logged, np.log(grid.price), np.nan))
        apart = _blocks(grid, carried((prices - prices.groupby(grid.product).transform("median")).to_numpy()))
        # If most stores changed, it is the others that stand out.
        of_most = {each.period for each in blocks if 0.5 <= each.stores.mean() < 1}
        apart = [each for each in apart if each.period not in of_most]
        blocks = apart + [each for each in blocks if each.period not in {other.period for other in apart}]
    revenue = ratio((grid.units * grid.price).sum(axis=1), grid.is_known.sum(axis=1) * 1.0) * grid.week
    for block in blocks:
        moved = block.stores & block.products
        named = {
            "stores": moved.sum() < _NEARLY_ALL * block.products.sum(),
            "products": moved.sum() < _NEARLY_ALL * block.stores.sum(),
        }
        apart_from_it = ~np.isin(grid.category, grid.category[moved]) | (grid.ids["category"].isna() & ~block.products)
        controls = grid.store[~block.stores] if named["stores"] else grid.product[apart_from_it]
        if is_part_of_a_shop:  # which cannot tell what the other parts did
            named = {"stores": grid.ids["store_id"].notna().all(), "products": True}
        elif not any(named.values()) or distinct_count(controls) < LEAST_CONTROLS:
            continue
        ids = {kind: grid.ids[f"{kind[:-1]}_id"][moved].unique() for kind in named}
        start, until = grid.first_day(block.period), block.undone and grid.last_day(block.undone - 1)
        lines = ["[[tests]]", f'name = "{"rise" if block.size > 0 else "cut"} of {start}"', f"start = {start}"]
        lines += [f"end = {until}"] * bool(block.undone)
        # A JSON list of strings is also a TOML one.
        lines += [f"{kind} = {json.dumps(list(ids[kind]), ensure_ascii=False)}" for kind in named if named[kind]]
        row = {"start": start, "until": until, "price_change": np.expm1(block.size), "settings": "\n".join(lines)}
        row["is_in_stores"] = int(named["stores"])
        rows.append(row | {kind: len(each) for kind, each in ids.items()} | {"weekly_revenue": revenue[moved].sum()})
    return pd.DataFrame(
        sorted(rows, key=lambda row: (-row["is_in_stores"], -row["products"], -row["weekly_revenue"]))[:_MOST]
    )


def _blocks(grid: Grid, prices: Floats) -> list[_Block]:
    """From log prices. A step in one series or one store is grown to all that moved by half as much with it."""
    series = np.flatnonzero(np.ptp(prices, axis=1) >= _LEAST_STEP)
    shifts, is_step = np.zeros(prices.shape, np.float32), np.zeros(prices.shape, bool)
    shifts[series], is_step[series] = _steps(prices[series], grid.week)
    is_priced = ~np.isnan(prices[:, 0])
    by_store = ratio(sum_rows(grid.store, np.nan_to_num(prices)), group_sum(grid.store, is_priced)[:, None])
    found: list[_Block] = []
    store_shifts, is_store_step = _steps(by_store, grid.week)
    for level, seeded in ((store_shifts[grid.store], is_store_step[grid.store]), (shifts, is_step)):
        for period, sign in product(np.flatnonzero(seeded.any(axis=0)).tolist(), (1, -1)):
            seeds = seeded[:, period] & (sign * level[:, period] > 0)
            if period < LEAST_WEEKS_BEFORE * grid.week or not seeds.any():
                continue
            least = max(float(np.median(sign * level[seeds, period])), _LEAST_STEP) / 2
            shift, products = sign * shifts[:, period], group_any(grid.product, seeds)[grid.product]
            for _ in range(2):
                stores = _mean(grid.store, shift, products & is_priced) > least
                products = _mean(grid.product, shift, stores & is_priced) > least
            moved = stores & products & is_priced
            is_seen = any(
                period in (each.period, each.undone) and (each.stores & each.products & moved).any() for each in found
            )
            if is_seen or not moved.any() or (shift[moved] > least).mean() < _NEARLY_ALL:
                continue
            course = prices[moved].mean(axis=0)
            if (others := products & ~stores & is_priced).sum() > (1 - _NEARLY_ALL) * products.sum():
                course = np.log(grid.price[moved]).mean(axis=0) - np.log(grid.price[others]).mean(axis=0)
            (path,), (steps,) = _steps(course[None], grid.week)
            if steps[period]:
                undone = [at for at in np.flatnonzero(steps).tolist() if at > period and path[at] / path[period] < -0.5]
                found.append(_Block(period, next(iter(undone), None), path[period], stores, products))
    return found


def _mean(codes: Ints, values: Floats, among: Bools) -> Floats:
    return ratio(group_sum(codes, values * among), group_sum(codes, among))[codes]


def _steps(prices: Floats, week: int) -> tuple[Floats, Bools]:
    """At each period: the mean of the weeks from it less that of the weeks before, and whether that is a clear step."""
    before, after = _WEEKS_BEFORE * week, _WEEKS_AFTER * week
    shift, is_step = np.zeros(prices.shape), np.zeros(prices.shape, bool)
    centred = np.pad(prices - prices[:, :1], ((0, 0), (1, 0))).astype(float)
    sums, squares = centred.cumsum(axis=1), (centred**2).cumsum(axis=1)
    at = np.arange(before, prices.shape[1] - after + 1)

    def moments(first: Ints, span: int) -> tuple[Floats, Floats]:
        mean = (sums[:, first + span] - sums[:, first]) / span
        return mean, (squares[:, first + span] - squares[:, first]) / span - mean**2

    (old, old_variance), (new, new_variance) = moments(at - before, before), moments(at, after)
    shift[:, at], size = new - old, np.abs(new - old)
    clarity = size / np.sqrt((old_variance + new_variance).clip(0) / 2 + 1e-8)
    is_clear = (clarity == maximum_filter1d(clarity, 2 * after - 1)) & (clarity >= _CLEAR_OF_NOISE)
    is_step[:, at] = is_clear & (size >= _LEAST_STEP) & (np.abs(centred[:, at + 1] - centred[:, at]) >= size / 2)
    return shift, is_step


def _follows_draws(spells: Spells, block: _Block) -> bool:
    return bool(spells.is_unsettled[block.stores & block.products, block.period - 1].any())
