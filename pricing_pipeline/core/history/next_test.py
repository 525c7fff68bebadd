"""Before a store test: which stores to use, for how long, and what it could detect."""

import json

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pricing_pipeline.core.arrays import Ints, group_first, group_sum
from pricing_pipeline.core.contracts.tables import count, flag, number, table, text
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.core.history.comparison import usual_error
from pricing_pipeline.core.history.grid import Grid, sum_rows
from pricing_pipeline.core.history.store_tests import LEAST_CONTROLS, LEAST_WEEKS_BEFORE, OUTCOME, comparison_of

TEST_DESIGN = table(
    "test_design",
    "What a test in some stores could detect, by its size and length.",
    stores=count("How many would change their prices."),
    weeks=count("For how long."),
    smallest_effect=number("The lift that it would detect four times in five, as a share."),
    outcome=OUTCOME,
    store_ids=text("The stores to use, as a JSON list: one drawn from each band of size."),
    chosen=flag("The one proposed: the smallest that does nearly as well as any, or detects 5%."),
)
WEEKS_OF_HISTORY = 104
_SHARES_OF_STORES, _WEEKS = (0.1, 0.2, 1 / 3), (4, 8, 13)
_STANDARD_ERRORS = ndtri(0.975) + ndtri(0.8)
_GOOD_ENOUGH, _NEARLY = 0.05, 1.25
_WINDOWS = 3
_WEEKS_TO_SETTLE = 8  # a shorter test shows mostly the first reaction to a price


def design_test(grid: Grid, stores: int | None = None, weeks: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Each design is rehearsed on the latest weeks of the logs, in which nothing was changed."""
    recent = slice(-LEAST_WEEKS_BEFORE * grid.week, None)
    was_open = sum_rows(grid.store, grid.is_known & (grid.units > 0))[:, recent] > 0
    is_steady = was_open.sum(axis=1) >= 0.7 * np.median(was_open.sum(axis=1)).clip(1)
    by_size = np.argsort(group_sum(grid.store, grid.units[:, recent].sum(axis=1)), kind="stable")
    by_size, names = by_size[is_steady[by_size]], grid.ids["store_id"].to_numpy()[group_first(grid.store)]
    sizes = {stores} if stores else {max(round(share * len(by_size)), 1) for share in _SHARES_OF_STORES}
    rows = []
    for size in sorted(each for each in sizes if each <= len(by_size) - LEAST_CONTROLS):
        random = np.random.default_rng([seed, size])
        chosen = np.array([random.choice(band) for band in np.array_split(by_size, size)])
        for length in (weeks,) if weeks else _WEEKS:
            if found := _rehearse(grid, chosen, length):
                ids = json.dumps(sorted(names[chosen], key=lambda name: (len(name), name)), ensure_ascii=False)
                rows.append({"stores": size, "weeks": length, "store_ids": ids, **found})
    if not rows:
        raise NotIdentifiedError(
            f"A store test needs {LEAST_CONTROLS} open stores besides its own, and logs that are {LEAST_WEEKS_BEFORE} "
            "weeks longer than it is."
        )
    designs = pd.DataFrame(rows)
    effects = designs["smallest_effect"].where(designs["weeks"] >= min(_WEEKS_TO_SETTLE, designs["weeks"].max()))
    will_do = effects <= max(_GOOD_ENOUGH, _NEARLY * effects.min())
    return designs.assign(chosen=designs.index == (designs["stores"] * designs["weeks"])[will_do].idxmin())


def _rehearse(grid: Grid, stores: Ints, weeks: int) -> dict[str, object] | None:
    changed, errors, length = np.isin(grid.store, stores), [], weeks * grid.week
    for end in range(grid.n_periods, length + LEAST_WEEKS_BEFORE * grid.week - 1, -length)[:_WINDOWS]:
        before = min((end - length) // grid.week, WEEKS_OF_HISTORY) * grid.week
        periods = np.arange(end - length - before, end)
        comparison = comparison_of(grid, changed, ~changed, grid.store, grid.product, periods, before)
        *_, outcome = comparison.sales
        if comparison.controls >= LEAST_CONTROLS and comparison.is_changed.any():
            errors.append(usual_error(comparison.sales[outcome][0], comparison.is_changed, comparison.before))
    if not np.isfinite(errors).any():
        return None
    return {"smallest_effect": _STANDARD_ERRORS * np.sqrt(np.nanmean(np.square(errors))), "outcome": outcome}
