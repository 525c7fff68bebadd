"""What the report reads from the warehouse."""

from dataclasses import dataclass

import pandas as pd

MOST_PLAN_ROWS = 10_000

_TABLES = (
    "findings daily_sales price_coverage demand_model demand_parameters demand_terms demand_products demand_anchors "
    "fit_comparison backtest calibration policy_estimates policy_values policy_paths sensitivity policy_regrets "
    "robustness exploration_costs promotion_trap plan_status plan_products rule_costs experiment_design bandit_study"
)
_OVERVIEW_TABLES = "size findings demand_parameters plan_products experiment_design bandit_study"
QUERIES = {name: f"FROM {name}" for name in _TABLES.split()} | {
    "size": """
        SELECT count(*) AS rows, count(DISTINCT product_id) AS products, count(DISTINCT store_id) AS stores,
            count(*) FILTER (assignment_prob < 1) AS randomised, min(date) AS first, max(date) AS last,
            (SELECT count(*) FROM rejected_rows) AS rejected, (SELECT count(*) FROM held_out_rows) AS held_out
        FROM logs
    """,
    "standing": """
        SELECT count(DISTINCT product_id) FILTER (supply IS NOT NULL) AS limited,
            count(*) FILTER (tax_rate > 0) AS taxed, median(today) AS today,
            (SELECT max(week) > 0 FROM demand_outlook) AS has_a_year
        FROM demand_series WHERE on_sale
    """,
    "q_learning_prices": """
        SELECT policy, reference_from, reference_to, avg(multiplier) AS multiplier FROM q_learning_prices
        GROUP BY ALL ORDER BY policy, reference_from NULLS FIRST
    """,
}
# For the page that sums up the segments.
OVERVIEW_QUERIES = {
    **{name: QUERIES[name] for name in _OVERVIEW_TABLES.split()},
    "segments": "FROM segments ORDER BY gain DESC NULLS LAST, segment",
    "plan_value": """
        SELECT DISTINCT measure, days FROM policy_values SEMI JOIN (FROM segments WHERE planned) USING (segment)
    """,
}


@dataclass(frozen=True)
class Results:
    """Each table is an attribute."""

    tables: dict[str, pd.DataFrame]
    answer_key: pd.DataFrame | None
    title: str
    currency: str
    origin: str
    is_bandit_study_current: bool
    segment_by: str | None
    segment: str | None  # whose own page this is

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in QUERIES | OVERVIEW_QUERIES:
            raise AttributeError(name)
        return self.tables[name]

    @property
    def is_observational(self) -> bool:
        return bool((self.demand_model["evidence"] == "observational").any())

    @property
    def proposal(self) -> pd.DataFrame:
        """The experiment to run, if any. One set of settings serves every segment, so it is the longest of theirs."""
        return self.experiment_design.query("chosen").nlargest(1, ["weeks", "products"])

    @property
    def failed_checks(self) -> pd.DataFrame:
        return self.findings[self.findings["severity"] != "info"]

    @property
    def slope_scale(self) -> str:
        """What a slope acts on."""
        return "log-odds of a sale" if (self.demand_model["family"] == "binomial").any() else "log units"

    def estimates_by(self, estimator: str) -> pd.DataFrame:
        return self.policy_estimates[self.policy_estimates["estimator"] == estimator].reset_index(drop=True)

    def money(self, amount: float, sign: str = "") -> str:
        """To three figures once it is large: more would claim a precision that no estimate has."""
        if pd.isna(amount):
            return "n/a"
        digits = 3 - len(str(int(abs(amount))))
        figure = f"{amount:{sign}z,.2f}" if 0.005 < abs(amount) < 100 else f"{round(amount, digits):{sign}z,.0f}"
        return f"{figure} {self.currency}".strip()


def label_of(policy: str) -> str:
    if policy.startswith("constant_"):
        return f"all at {policy.removeprefix('constant_')}"
    return policy.replace("q_learning", "Q-learning").replace("_", " ").replace("pct", "%")
