"""What the report reads from the warehouse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from pricing_pipeline.settings.model import Settings

MOST_PLAN_ROWS = 10_000

# Any other name is that of a table, which is read whole.
_QUERIES = {
    "size": """
        SELECT count(*) AS rows, count(DISTINCT product_id) AS products, count(DISTINCT store_id) AS stores,
            count(*) FILTER (assignment_prob < 1) AS randomised, min(date) AS first, max(date) AS last,
            (SELECT count(*) FROM held_out_rows) AS held_out
        FROM logs
    """,
    "rejected": "SELECT count(*) AS lines FROM rejected_rows",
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
    # Segments share weeks, and so their errors: their intervals' ends are added.
    "promotions_overall": """
        SELECT coalesce(sum(promotions), 0)::BIGINT AS promotions, min(reason) AS reason,
            (SELECT min(measure) FROM promotions) AS measure, sum(COLUMNS(
                'measured|ci_low|ci_high|.*_units|.*_gain'
            )::DOUBLE) FILTER (measure = (SELECT min(measure) FROM promotions)),
            coalesce(sum(extra_margin), sum(extra_revenue)) AS gain
        FROM promotion_total
    """,
    "promotion_ledger": """
        FROM (SELECT *, coalesce(extra_margin, extra_revenue) AS gain FROM promotions)
        QUALIFY least(
            row_number() OVER (ORDER BY gain DESC, start, promoted), row_number() OVER (ORDER BY gain, start, promoted)
        ) <= 100
        ORDER BY gain DESC, start, promoted
    """,
    "unread_tests": """
        FROM test_candidates AS found WHERE NOT EXISTS (FROM test_results WHERE abs(start - found.start) < 7)
        ORDER BY is_in_stores DESC, products DESC, weekly_revenue DESC, start LIMIT 5
    """,
    "segments": "FROM segments ORDER BY gain DESC NULLS LAST, segment",
    "plan_value": """
        SELECT DISTINCT measure, days FROM policy_values SEMI JOIN (FROM segments WHERE planned) USING (segment)
    """,
}


@dataclass(frozen=True)
class Results:
    """Each table is an attribute, and is read when first asked for."""

    query: Callable[[str], pd.DataFrame]
    title: str
    settings: Settings
    origin: str
    sections: Sequence[str]  # templates that steps bring
    segment: str | None = None  # whose own page this is
    leading: Sequence[str] = ()  # those that come before the model's own
    answer_key: pd.DataFrame | None = None
    is_bandit_study_current: bool = True
    _read: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith(("_", "jinja")):
            raise AttributeError(name)
        if name not in self._read:
            self._read[name] = self.query(_QUERIES.get(name, f"FROM {name}"))
        return self._read[name]

    @property
    def currency(self) -> str:
        return self.settings.report.currency

    @property
    def segment_by(self) -> str | None:
        return self.settings.model.segment_by

    @property
    def is_observational(self) -> bool:
        return bool((self.demand_model["evidence"] == "observational").any())

    @property
    def proposal(self) -> pd.DataFrame:
        """One set of settings serves every segment: the shortest that is long enough for half of their earnings.

        Segments for which none is advised have no say, unless that is all of them.
        """
        chosen = self.experiment_design.query("advised" if self.experiment_design["advised"].any() else "chosen")
        chosen = chosen.sort_values(["weeks", "products"], kind="stable")
        earnings = chosen["weekly_earnings"].clip(lower=0)
        return chosen[2 * earnings.cumsum() >= earnings.sum()].head(1)

    @property
    def failed_checks(self) -> pd.DataFrame:
        return self.findings[self.findings["severity"] != "info"].sort_values("severity", kind="stable")

    @property
    def slope_scale(self) -> str:
        return slope_scale(self.demand_model)

    def estimates_by(self, estimator: str) -> pd.DataFrame:
        return self.policy_estimates[self.policy_estimates["estimator"] == estimator].reset_index(drop=True)

    def money(self, amount: float, sign: str = "") -> str:
        return "n/a" if pd.isna(amount) else f"{figure(amount, sign)} {self.currency}".strip()


def figure(amount: float, sign: str = "") -> str:
    """To three figures once it is large: more would claim a precision that no estimate has."""
    digits = 3 - len(str(int(abs(amount))))
    return f"{amount:{sign}z,.2f}" if 0.005 < abs(amount) < 100 else f"{round(amount, digits):{sign}z,.0f}"


def slope_scale(demand_model: pd.DataFrame) -> str:
    """What a slope acts on."""
    return "log-odds of a sale" if (demand_model["family"] == "binomial").any() else "log units"


def label_of(policy: str) -> str:
    if policy.startswith("constant_"):
        return f"all at {policy.removeprefix('constant_')}"
    return policy.replace("q_learning", "Q-learning").replace("_", " ").replace("pct", "%")
