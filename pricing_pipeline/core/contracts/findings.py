"""What a check reports."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal, get_args

import numpy as np
import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.tables import conform, day, number, text

Severity = Literal["error", "warning", "info"]

FINDINGS = pa.DataFrameSchema(
    name="findings",
    description="What each check found.",
    columns={
        "check_name": text("The check, as named in Dagster."),
        "severity": text("An error or a warning fails the check.", among=get_args(Severity)),
        "date": day("The period concerned, if one.", nullable=True),
        "multiplier": number("The rung concerned, if one.", nullable=True),
        "message": text("What is wrong, where, and what to do."),
        "product_id": text("The product concerned, if one.", nullable=True),
        "asset": text("The asset that the check belongs to."),
    },
)


@dataclass(frozen=True)
class Finding:
    check_name: str
    severity: Severity
    message: str
    date: np.datetime64 | None = None
    multiplier: float | None = None
    product_id: str | None = None


def findings_table(findings: Iterable[Finding], asset: str = "checked_logs") -> pd.DataFrame:
    """The gravest first."""
    ordered = sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
    names = [field.name for field in fields(Finding)]
    return conform(pd.DataFrame([vars(finding) for finding in ordered], columns=names).assign(asset=asset), FINDINGS)
