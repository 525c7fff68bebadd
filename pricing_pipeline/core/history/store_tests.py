"""Read a change that the shop made in some stores, on some products, or both; and plan the next one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricing_pipeline.core.arrays import Bools, Floats, Ints, group_any, group_codes, group_first, ratio
from pricing_pipeline.core.contracts.tables import count, day, interval, number, table, text
from pricing_pipeline.core.errors import InputError, counted, did_you_mean, some_of
from pricing_pipeline.core.history.comparison import Reading, Sales, compare
from pricing_pipeline.core.history.grid import Grid, sum_rows, sum_weeks

OUTCOME = text("What is counted.", among=("units", "revenue", "margin"))
TEST_RESULTS = table(
    "test_results",
    "What each of the shop's own tests changed.",
    test=text("Its name."),
    outcome=OUTCOME,
    lift=number("In what was changed, as a share: 0.05 is 5% more.", nullable=True),
    **interval("the lift", nullable=True),
    status=text("Whether the comparison can be trusted.", among=("ok", "unreliable")),
    reason=text("Why it cannot.", nullable=True),
    change=number("The lift, in units or money.", nullable=True),
    category_lift=number("The net lift of the changed products' whole categories, in those stores.", nullable=True),
    **interval("that lift", "category_", nullable=True),
    start=day("The test's first day."),
    until=day("The last that was read.", nullable=True),
    compared=text("What the controls are.", among=("stores", "products")),
    changed=count("Those changed, that sold both before and after."),
    controls=count("Those that they are compared with."),
    placebo_error=number("The typical lift found in the weeks before, when there was none.", nullable=True),
)
TEST_PATHS = table(
    "test_paths",
    "Sales of what each test changed, week by week, before it and during it.",
    test=text("Its name."),
    outcome=OUTCOME,
    date=day("The week's first day."),
    actual=number("What was sold."),
    expected=number("What the controls imply without the change."),
)
LEAST_CONTROLS, LEAST_WEEKS_BEFORE = 5, 8
_WEEKS_BEFORE, _SETTLING_DAYS = 104, 91
_MOST_CONTROLS = 1_000  # the best sellers
_LEAST_RATIO = 0.05
_SLOW_SELLER = 20  # units a week, below which a series' noise is mostly chance


@dataclass(frozen=True)
class Change:
    name: str
    start: np.datetime64
    end: np.datetime64 | None = None
    stores: Sequence[str] = ()
    products: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (self.stores or self.products):
            raise InputError(f"The test '{self.name}' must name its stores, its products, or both.")
        if self.end is not None and self.end < self.start:
            raise InputError(f"The test '{self.name}' ends before it starts.")

    def require_known(self, ids: pd.DataFrame) -> None:
        for kind, names in {"store": self.stores, "product": self.products}.items():
            known = set(ids[f"{kind}_id"].dropna())
            if unknown := [name for name in names if name not in known]:
                raise InputError(
                    f"The test '{self.name}' names the {kind} {some_of(unknown)}, which the logs do not have."
                    + did_you_mean(unknown[0], known)
                )

    def series(self, grid: Grid) -> tuple[Bools, Bools, Bools]:
        """Those in its stores, those of its products, and those of their categories."""
        in_stores, of_products = (
            grid.ids[column].isin(names).to_numpy() | (not names)
            for column, names in {"store_id": self.stores, "product_id": self.products}.items()
        )
        return in_stores, of_products, group_any(grid.category, of_products)[grid.category]


@dataclass(frozen=True)
class Comparison:
    """Changed rows against untouched ones. A row is a store, or a product."""

    sales: dict[str, tuple[Sales, Sales]]  # by outcome, as they are and evened
    is_changed: Bools
    dates: np.ndarray  # of the weeks
    before: int

    @property
    def controls(self) -> int:
        return int((~self.is_changed).sum())

    def read(self, outcome: str) -> Reading | None:
        is_too_little = self.before < LEAST_WEEKS_BEFORE // 2 or self.controls < 3 or not self.is_changed.any()
        if is_too_little or outcome not in self.sales:
            return None
        reading = compare(*self.sales[outcome], self.is_changed, self.before)
        return reading if np.isfinite(reading.lift) else None


def read_change(grid: Grid, change: Change, others: Sequence[Change] = ()) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As test_results and test_paths."""
    in_stores, of_products, of_categories = change.series(grid)
    periods, before = _periods(grid, change)
    disturbed, clashes = np.zeros(len(in_stores), bool), []
    for other in others:
        their_stores, _, their_categories = other.series(grid)
        edges = [other.start, *([] if other.end is None else [other.end + 1])]
        last = grid.last_day(periods[-1]) if len(periods) else change.start
        if any(change.start - _SETTLING_DAYS < edge <= last for edge in edges):
            disturbed |= their_stores & their_categories
            if (their_stores & their_categories & in_stores & of_products).any() and edges[-1] > change.start - 7:
                clashes.append(other.name)

    changed, whole = in_stores & of_products, in_stores & of_categories
    is_unsorted = bool(change.products) and grid.ids["category"][of_products].isna().all()
    apart = ~of_products if is_unsorted else ~of_categories
    free_stores = ~group_any(grid.store, in_stores | (disturbed & of_categories))[grid.store]
    counts = [len(set(grid.store[free_stores & of_products])), len(set(grid.product[apart & in_stores & ~disturbed]))]
    by_store = (counts[0] >= min(LEAST_CONTROLS, counts[1]) and not in_stores.all()) or not change.products

    def against_controls(series: Bools) -> Comparison:
        if by_store:
            controls = free_stores & group_any(grid.product, series)[grid.product]
            return comparison_of(grid, series, controls, grid.store, grid.product, periods, before)
        return comparison_of(grid, series, apart & in_stores & ~disturbed, grid.product, grid.store, periods, before)

    own = against_controls(changed)
    is_whole = (whole == changed).all()
    net = None if is_whole or (is_unsorted and not by_store) else against_controls(whole)
    kind = "stores" if by_store else "products"
    readings = {outcome: own.read(outcome) for outcome in own.sales}
    reason = _doubt(own, kind, clashes, len(periods) > before)
    if is_unsorted and not by_store:
        readings, reason = _allowing_for_switching(own, readings, reason)
    rows, paths = [], []
    row: dict[str, object]
    for outcome, reading in readings.items():
        row = {"outcome": outcome, "reason": reason or _doubt_about(reading, outcome, kind)}
        if reading:
            actual = own.sales[outcome][0].actual[own.is_changed].sum(axis=0)
            path = {"outcome": outcome, "date": own.dates, "actual": actual, "expected": reading.expected}
            paths.append(pd.DataFrame(path)[own.sales[outcome][0].size[own.is_changed].any(axis=0)])
            row |= {
                **_figures(reading),
                **_figures(reading if is_whole else net.read(outcome) if net else None, "category_"),
                "change": (actual - reading.expected)[own.before :].sum(),
                "placebo_error": np.sqrt(np.mean(reading.placebos**2)) if len(reading.placebos) else np.nan,
            }
        rows.append(row | {"status": "unreliable" if row["reason"] else "ok"})
    results = pd.DataFrame(rows).assign(
        test=change.name,
        start=change.start,
        until=pd.Timestamp(grid.last_day(periods[-1])[()]) if len(periods) > before else pd.NaT,
        compared=kind,
        changed=own.is_changed.sum(),
        controls=own.controls,
    )
    return results, pd.concat(paths or [pd.DataFrame()]).assign(test=change.name)


def comparison_of(
    grid: Grid, changed: Bools, controls: Bools, row: Ints, column: Ints, periods: Ints, before: int
) -> Comparison:
    """Of these series, summed by `row`. Series of one `column` are taken to rise and fall together."""
    outcomes = ["units", "revenue", *["margin"] * bool(grid.has_cost[changed].all())]
    controls = controls & (grid.has_cost | ("margin" not in outcomes))
    if not 0 < before < len(periods) or not changed.any():
        return Comparison(dict.fromkeys(outcomes), np.zeros(0, bool), np.zeros(0), 0)  # type: ignore[arg-type]
    series = np.flatnonzero(changed | controls)
    cells, row, column = np.ix_(series, periods), group_codes(row[series]), group_codes(column[series])
    week = (np.arange(len(periods)) - before) // grid.week
    weeks_before, is_changed, is_known = int(-week[0]), group_any(row, changed[series]), grid.is_known[cells]

    was_open = sum_weeks(sum_rows(row, is_known), week) > 0
    was_before, was_after = was_open[:, :weeks_before], was_open[:, weeks_before:]
    has_past = was_before.sum(axis=1) >= min(LEAST_WEEKS_BEFORE, weeks_before)
    is_steady = (was_before[:, -LEAST_WEEKS_BEFORE * 3 :].mean(axis=1) >= 0.5) & (was_after.mean(axis=1) >= 0.5)
    is_used = has_past & np.where(is_changed, was_after.any(axis=1), is_steady)
    is_control = (is_used & ~is_changed)[row]

    units = grid.units[cells]
    amounts = [units, units * grid.price[cells] * grid.net_share[series]]
    amounts += [units * grid.cost[cells]] if "margin" in outcomes else []
    usual = [_usual(each, is_known, is_control, column, before) for each in amounts]
    is_counted = is_known & np.isfinite(usual[0])
    actual, usual = (
        [sum_weeks(np.where(is_counted, np.nan_to_num(each), 0), week) for each in group] for group in (amounts, usual)
    )
    totals = [(sum_rows(row, each), sum_rows(row, its)) for each, its in zip(actual, usual, strict=True)]
    is_used &= totals[0][1][:, weeks_before:].any(axis=1)
    size = np.where(is_changed, np.inf, totals[0][1].sum(axis=1) * is_used)
    is_used &= size >= np.sort(size)[-_MOST_CONTROLS - is_changed.sum() :][0]
    plain, evened = (_by_outcome(pairs, is_used) for pairs in (totals, _evened(actual, usual, row)))
    sales = {outcome: (plain[outcome], evened[outcome]) for outcome in outcomes}
    dates = grid.first_day(periods[np.diff(week, prepend=week[0] - 1) > 0])
    return Comparison(sales, is_changed[is_used], dates, weeks_before)


def _by_outcome(pairs: list[tuple[Floats, Floats]], rows: Bools) -> dict[str, Sales]:
    """From the actual and usual units, revenue and, if it is known, cost."""
    (units, usual_units), (revenue, usual_revenue), *costs = ((actual[rows], usual[rows]) for actual, usual in pairs)
    sales = {"units": Sales(units, usual_units, usual_units), "revenue": Sales(revenue, usual_revenue, usual_revenue)}
    for cost, usual_cost in costs:
        sales["margin"] = Sales(revenue - cost, usual_revenue - usual_cost, usual_revenue)
    return sales


def _evened(actual: list[Floats], usual: list[Floats], row: Ints) -> list[tuple[Floats, Floats]]:
    """A geometric mean over each row's series, weighted by the root of their units. Its slow sellers count as one."""
    is_slow = usual[0].sum(axis=1) < _SLOW_SELLER * (usual[0] > 0).sum(axis=1)
    part = group_codes(row, np.where(is_slow, 0, np.arange(len(row)) + 1))
    row, weight, pairs = row[group_first(part)], np.sqrt(sum_rows(part, usual[0])), []
    for each, its in zip(actual, usual, strict=True):
        each, its = sum_rows(part, each), sum_rows(part, its)
        counts = weight * (its > 0)
        mean = ratio(sum_rows(row, counts * np.log(ratio(each, its).clip(_LEAST_RATIO))), sum_rows(row, counts))
        base = sum_rows(row, ratio(its, weight))
        pairs.append((base * np.exp(mean), base))
    return pairs


def _usual(amounts: Floats, is_known: Bools, is_control: Bools, column: Ints, before: int) -> Floats:
    """Each series' own level before the change, times the course of its column in the controls. NaN without either."""
    level = ratio(amounts[:, :before].sum(axis=1), is_known[:, :before].sum(axis=1))
    for _ in range(3):
        weight = sum_rows(column, is_known * (level * is_control)[:, None])
        course = ratio(sum_rows(column, amounts * (is_control & (level > 0))[:, None]), weight)[column]
        is_seen = (is_known & (weight > 0)[column])[:, :before]
        level = ratio((amounts[:, :before] * is_seen).sum(axis=1), (course[:, :before] * is_seen).sum(axis=1))
    return np.where((weight > 0)[column] & (level > 0)[:, None], level[:, None] * course, np.nan)


def _periods(grid: Grid, change: Change) -> tuple[Ints, int]:
    """Whole weeks before it, then its own periods; and how many came before. A week that it began in is neither."""
    first, last = grid.first_day(every := np.arange(grid.n_periods)), grid.last_day(every)
    before = every[last < change.start][-_WEEKS_BEFORE * grid.week :]
    during = every[(first >= change.start) & (first <= (last[-1] if change.end is None else change.end))]
    before = before[len(before) % grid.week :]
    return np.r_[before, during], len(before)


def _doubt(own: Comparison, kind: str, clashes: list[str], has_begun: bool) -> str | None:
    rivals = " Products in the changed ones' categories compete with them, so they are not controls."
    doubts = {
        "The logs have no sales from the time of the test.": not has_begun,
        f"The logs have {counted(own.before, 'week')} from before it, and {LEAST_WEEKS_BEFORE} are needed.": (
            own.before < LEAST_WEEKS_BEFORE
        ),
        f"Only {own.controls} untouched {kind} can serve as controls, and {LEAST_CONTROLS} are needed."
        + rivals * (kind == "products"): own.controls < LEAST_CONTROLS,
        f"None of the changed {kind} sold both in the {LEAST_WEEKS_BEFORE} weeks before it and during it.": (
            not own.is_changed.any()
        ),
        f"The test {some_of(clashes)} changed the same prices at the same time.": bool(clashes),
    }
    return next((doubt for doubt, applies in doubts.items() if applies), None)


def _doubt_about(reading: Reading | None, outcome: str, kind: str) -> str | None:
    if not reading:
        return f"The usual {outcome} of these {kind} is not above zero, so it has no lift."
    if not reading.placebos_fail:
        return None
    worst = reading.placebos[np.abs(reading.placebos).argmax()]
    return f"Placebo tests fail: before the change, these {kind} parted from the controls by {worst:+.1%} in {outcome}."


def _allowing_for_switching(
    own: Comparison, readings: dict[str, Reading | None], reason: str | None
) -> tuple[dict[str, Reading | None], str | None]:
    """With no categories, any control may have gained what the changed products lost. The interval allows for all."""
    if not (in_units := readings["units"]):
        return readings, reason
    sold = own.sales["units"][0].actual[:, own.before :].sum(axis=1)
    moved = (in_units.expected[own.before :].sum() - sold[own.is_changed].sum()) / max(sold[~own.is_changed].sum(), 1)

    def widened(reading: Reading) -> Reading:
        bias = moved * (1 + reading.lift)
        return replace(reading, ci_low=reading.ci_low + min(bias, 0), ci_high=reading.ci_high + max(bias, 0))

    if abs(moved) > 2 * in_units.std_error:
        reason = reason or "The controls may compete with these products. Give products a category, to show which do."
    return {outcome: reading and widened(reading) for outcome, reading in readings.items()}, reason


def _figures(reading: Reading | None, prefix: str = "") -> dict[str, float]:
    return {prefix + name: getattr(reading, name, np.nan) for name in ("lift", "ci_low", "ci_high")}
