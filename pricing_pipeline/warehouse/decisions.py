"""Price decisions: written once to assignments/, and kept in the database too, so that each restores the other."""

import io
from collections.abc import Iterator
from datetime import date

import pandas as pd

from pricing_pipeline.core.contracts.experiments import ASSIGNMENTS
from pricing_pipeline.core.contracts.findings import Finding
from pricing_pipeline.core.contracts.spreadsheets import from_csv, to_csv
from pricing_pipeline.core.contracts.validation import conform
from pricing_pipeline.core.errors import InputError, counted
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.warehouse.store import Store

_PATTERN = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9].csv"
# A decision for a product that had no store yet holds in every store.
_COVERS = """
    decision.product_id = sale.product_id AND sale.date BETWEEN decision.date AND decision.until
    AND (decision.store_id IS NULL OR decision.store_id = sale.store_id)
"""
_AS_ASSIGNED = "abs(sale.price - decision.price) <= greatest(0.0051 * least(decision.price, 1), 1e-4 * decision.price)"


def record_decision(project: Project, store: Store, decision: pd.DataFrame) -> None:
    """Call with the project locked. The file comes first: a decision that anyone could see is on disk."""
    path = project.decision(decision["date"].iloc[0].date())
    path.parent.mkdir(exist_ok=True)
    if path.exists():
        raise FileExistsError(path)
    with replacing(path) as draft:
        draft.write_bytes(to_csv(conform(decision, ASSIGNMENTS)).encode())
    load_decisions(project, store)


def load_decisions(project: Project, store: Store) -> None:
    stored = dict(store.rows("FROM staging.decisions"))
    on_disk = {path.name: path.read_bytes() for path in sorted(project.assignments.glob(_PATTERN))}
    for name, content in stored.items():
        if name not in on_disk:
            project.assignments.mkdir(exist_ok=True)
            with replacing(project.assignments / name) as draft:
                draft.write_bytes(content)
        elif on_disk[name].splitlines() != content.splitlines():
            raise InputError(
                f"assignments/{name} differs from the decision as it was drawn, which never changes. Move the file "
                "away, and the next run restores it."
            )
    for name in on_disk.keys() - stored.keys():
        try:
            decision = conform(from_csv(io.BytesIO(on_disk[name])), ASSIGNMENTS)
        except ValueError as error:
            raise InputError(
                f"assignments/{name} is not a decision as drawn. Restore it from a backup. {error}"
            ) from None
        with store.transaction():
            store.execute("INSERT INTO staging.decisions VALUES (?, ?)", name, on_disk[name])
            store.insert("assignments", decision)
            store.execute(
                "INSERT INTO staging.waiting_dates SELECT date FROM logs WHERE date BETWEEN ? AND ? "
                "EXCEPT FROM staging.waiting_dates",
                *(decision["date"].min().date(), decision["until"].max().date()),
            )
            store.remember("built:warehouse", None)


def join_decisions(store: Store, table: str) -> None:
    """Rows that charged the assigned price take their draw's probabilities, unless they have their own."""
    if store.count("assignments"):
        store.execute(f"""
            UPDATE {table} AS sale SET assignment_prob = decision.assignment_prob,
                assignment_id = decision.assignment_id, assignment_probs = decision.assignment_probs
            FROM assignments AS decision WHERE {_COVERS} AND {_AS_ASSIGNED}
                AND abs(coalesce(sale.assignment_prob, decision.assignment_prob) - decision.assignment_prob) < 0.006
        """)


def check_prices_charged(store: Store) -> Iterator[Finding]:
    for first, rows, product, day, charged, assigned in store.rows(f"""
        SELECT decision.date, count(*), unnest(min((sale.product_id, sale.date, sale.price, decision.price)))
        FROM logs AS sale JOIN assignments AS decision ON {_COVERS} WHERE NOT {_AS_ASSIGNED}
        GROUP BY decision.date ORDER BY decision.date
    """):
        yield Finding(
            "assigned_prices",
            "warning",
            f"In the hold from {first}, {counted(rows, 'row')} charged another price than the one assigned, such as "
            f"{product} on {day}: {charged:g} and not {assigned:g}. They do not count as drawn. Check that "
            "the storefront loads each file in assignments/.",
            first,
            product_id=product,
        )


def hold_overlapping(store: Store, first: date, last: date) -> tuple[date, date] | None:
    holds = store.rows(
        "SELECT date, until FROM assignments WHERE until >= ? AND date <= ? ORDER BY date LIMIT 1", first, last
    )
    return next(iter(holds), None)


def unlogged_prices(store: Store, day: date) -> pd.DataFrame:
    """Each series' latest price that was decided before that day, and that the logs do not show yet."""
    return store.frame(
        """
        SELECT product_id, store_id, arg_max(price, date) AS price FROM assignments
        WHERE date < ? AND date > (SELECT max(date) FROM logs) GROUP BY ALL
        """,
        day,
    )


def decided_span(project: Project) -> tuple[date, date] | None:
    """The first and last day of the latest unbroken run of holds. From the files, so it needs no lock."""
    span: tuple[date, date] | None = None
    for path in sorted(project.assignments.glob(_PATTERN)):
        first, last = (date.fromisoformat(day) for day in pd.read_csv(path, nrows=1).loc[0, ["date", "until"]])
        span = (span[0] if span and (first - span[1]).days == 1 else first), last
    return span
