"""What the report reads from the warehouse."""

from dataclasses import dataclass

import pandas as pd

MOST_PLAN_ROWS = 10_000

QUERIES = {
    "size": """
        SELECT count(*) AS rows, count(DISTINCT product_id) AS products, count(DISTINCT store_id) AS stores,
            count(*) FILTER (assignment_prob < 1) AS randomised, min(date) AS first, max(date) AS last,
            (SELECT count(*) FROM rejected_rows) AS rejected, (SELECT count(*) FROM held_out_rows) AS held_out
        FROM logs
    """,
    "findings": "FROM findings",
    "sales": "FROM daily_sales",
    "coverage": "FROM price_coverage",
    "model": "FROM demand_model",
    "parameters": "FROM demand_parameters",
    "slopes": "FROM demand_products",
    "fits": "FROM fit_comparison",
    "estimates": "FROM policy_estimates",
    "values": "FROM policy_values",
    "paths": "FROM policy_paths",
    "sensitivity": "FROM sensitivity",
    "plan_status": "FROM plan_status",
    "plan": """
        SELECT plan.*, list_price FROM price_plan AS plan JOIN demand_series AS series
            ON plan.product_id = series.product_id AND plan.store_id IS NOT DISTINCT FROM series.store_id
        WHERE date = (SELECT min(date) FROM price_plan) ORDER BY series
    """,
    "open_rungs": "FROM price_coverage WHERE log = 'experiment' AND rows > 0 AND multiplier IS NOT NULL",
}


@dataclass(frozen=True)
class Results:
    size: pd.DataFrame
    findings: pd.DataFrame
    sales: pd.DataFrame
    coverage: pd.DataFrame
    model: pd.DataFrame
    parameters: pd.DataFrame
    slopes: pd.DataFrame
    fits: pd.DataFrame
    estimates: pd.DataFrame
    values: pd.DataFrame
    paths: pd.DataFrame
    sensitivity: pd.DataFrame
    plan_status: pd.DataFrame
    plan: pd.DataFrame  # its first period
    open_rungs: pd.DataFrame
    answer_key: pd.DataFrame | None
    title: str
    currency: str
    origin: str

    @property
    def is_observational(self) -> bool:
        return bool((self.model["evidence"] == "observational").any())

    @property
    def failed_checks(self) -> pd.DataFrame:
        return self.findings[self.findings["severity"] != "info"]

    @property
    def slope_scale(self) -> str:
        """What a slope acts on."""
        return "log-odds of a sale" if (self.model["family"] == "binomial").any() else "log units"

    def money(self, amount: float, sign: str = "") -> str:
        """To three figures once it is large: more would claim a precision that no estimate has."""
        if pd.isna(amount):
            return "n/a"
        digits = 3 - len(str(int(abs(amount))))
        figure = f"{amount:{sign},.2f}" if abs(amount) < 100 else f"{round(amount, digits):{sign},.0f}"
        return f"{figure} {self.currency}".strip()
