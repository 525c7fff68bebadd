"""Findings as Dagster's asset checks."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import dagster as dg
import pandas as pd

from pricing_pipeline.orchestration.metadata import table_value

ROWS_SHOWN = 50


def check_specs(asset: str, checks: Mapping[str, str], blocking: Collection[str] = ()) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=about, blocking=name in blocking)
        for name, about in checks.items()
    ]


def check_results(
    asset: str, findings: pd.DataFrame, names: Iterable[str], rows: Mapping[str, pd.DataFrame] | None = None
) -> Iterator[dg.AssetCheckResult]:
    """`rows` has the offending rows of the checks that have some."""
    for name in names:
        found = findings[findings["check_name"] == name].drop(columns=["check_name", "asset"])
        errors, warnings = (int((found["severity"] == level).sum()) for level in ("error", "warning"))
        tables = {"findings": found} | ({"rows": rows[name]} if rows and name in rows else {})
        yield dg.AssetCheckResult(
            asset_key=asset,
            check_name=name,
            passed=not errors and not warnings,
            severity=dg.AssetCheckSeverity.ERROR if errors else dg.AssetCheckSeverity.WARN,
            metadata={
                "errors": errors,
                "warnings": warnings,
                **{key: table_value(table.head(ROWS_SHOWN)) for key, table in tables.items() if len(table)},
            },
        )
