"""A stage: a function of the analysis, the tables that it fills, and its place in the graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.findings import Finding, findings_table
from pricing_pipeline.core.errors import NotIdentifiedError
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.warehouse.store import Store

Figures = dict[str, Any]


@dataclass(frozen=True)
class Made:
    """What a stage's function returns. A table that it leaves out is emptied."""

    tables: dict[str, pd.DataFrame]
    figures: Figures = field(default_factory=dict)
    findings: Iterable[Finding] = ()


@dataclass(frozen=True)
class Stage:
    name: str
    compute: Callable[[Analysis], Made]
    schemas: Sequence[pa.DataFrameSchema]
    deps: Sequence[str]
    group: str
    checks: Mapping[str, str]

    def run(self, analysis: Analysis, other_findings: Iterable[Finding] = ()) -> tuple[Figures, pd.DataFrame]:
        """Replaces its tables and its findings in one transaction. Those that the logs cannot give are emptied."""
        try:
            made = self.compute(analysis)
        except NotIdentifiedError as error:
            made = Made({}, {"skipped": str(error)})
        findings = findings_table([*other_findings, *made.findings], self.name)
        with analysis.store.transaction():
            for schema in self.schemas:
                analysis.store.replace(schema, made.tables.get(str(schema.name)))
            replace_findings(analysis.store, self.name, findings)
        return made.figures, findings


def stage(
    *schemas: pa.DataFrameSchema, deps: Sequence[str], group: str, checks: Mapping[str, str] | None = None
) -> Callable[[Callable[[Analysis], Made]], Stage]:
    return lambda compute: Stage(compute.__name__, compute, schemas, deps, group, checks or {})


def replace_findings(store: Store, asset: str, findings: pd.DataFrame) -> None:
    store.execute("DELETE FROM findings WHERE asset = ?", asset)
    store.insert("findings", findings)
