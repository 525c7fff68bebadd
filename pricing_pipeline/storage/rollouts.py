"""The rollouts on record, and the fits behind earlier plans."""

import io
from collections.abc import Iterator, Mapping
from datetime import date
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from pricing_pipeline.core.market.overrides import SAME_PRICE
from pricing_pipeline.storage.store import Store

_FITS_KEPT, _DAYS_BETWEEN_FITS = 5, 7
_OLDEST_DAYS = 56  # of any but the last
_SPANS = """(
    SELECT start, max(until) AS until, any_value(ends.date) AS ended
    FROM rollouts LEFT JOIN rollout_ends AS ends USING (start) GROUP BY start
)"""


def latest_rollout(store: Store) -> tuple[date, date, date | None] | None:
    """Its first and last day, and the day from which it was ended. One that was ended before it began is none."""
    return next(iter(store.rows(f"FROM {_SPANS} WHERE (ended <= start) IS NOT TRUE ORDER BY start DESC LIMIT 1")), None)


def rollout_overlapping(store: Store, first: date, last: date) -> date | None:
    query = f"SELECT min(start) FROM {_SPANS} WHERE greatest(start, ?) <= least(until, ended - 1, ?)"
    return store.value(query, first, last)


def share_charged(store: Store, start: date, before: date) -> float | None:
    """Of the rollout's rows of logs: those that charged its price, or near it."""
    return store.value(
        f"""
        SELECT avg((abs(coalesce(display_price, sale.price) / decided.price - 1) <= {SAME_PRICE})::INTEGER)
        FROM logs AS sale JOIN rollouts AS decided ON sale.product_id = decided.product_id
            AND sale.store_id IS NOT DISTINCT FROM decided.store_id AND sale.date BETWEEN decided.date AND until
        WHERE start = ? AND sale.date < ?
        """,
        *(start, before),
    )


def keep_fits(store: Store, folders: Mapping[str, Path]) -> None:
    """By segment, the folder of the fit behind today's plan. A few earlier ones stay, at least a week apart."""
    today = store.value("SELECT min(next_date) FROM demand_model WHERE next_date > (SELECT max(date) FROM logs)")
    kept: list[date] = []
    for (day,) in store.rows(
        "SELECT DISTINCT date FROM staging.plan_fits WHERE date < ? ORDER BY date", today or date.max
    ):
        if not kept or (day - kept[-1]).days >= _DAYS_BETWEEN_FITS:
            kept.append(day)
    with store.transaction():
        store.execute("DELETE FROM staging.plan_fits WHERE NOT list_contains(?::DATE[], date)", kept[-_FITS_KEPT:])
        for segment, folder in folders.items() if today else ():
            for path in folder.glob("demand_*.parquet"):
                row = today, version("pricing-pipeline"), segment, path.stem, path.read_bytes()
                store.execute("INSERT INTO staging.plan_fits VALUES (?, ?, ?, ?, ?)", *row)


def earlier_fits(store: Store) -> Iterator[tuple[date, dict[str, pd.DataFrame]]]:
    """The tables of each, for each segment, whose forecast has begun. Another release's may have other columns."""
    wanted = "FROM staging.plan_fits WHERE release = ? AND date <= (SELECT max(date) FROM logs)"
    is_recent = f"date = max(date) OVER () OR date >= (SELECT max(date) FROM logs) - {_OLDEST_DAYS}"
    release = version("pricing-pipeline")
    for day, segment in store.rows(f"SELECT DISTINCT date, segment {wanted} QUALIFY {is_recent} ORDER BY ALL", release):
        files = store.rows(f"SELECT name, content {wanted} AND date = ? AND segment = ?", release, day, segment)
        yield day, {name: pd.read_parquet(io.BytesIO(content)).drop(columns="segment") for name, content in files}
