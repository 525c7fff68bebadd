"""What the report reads from the warehouse."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from pricing_pipeline.core.policies.preset import Constant
from pricing_pipeline.report.money import Money
from pricing_pipeline.settings.model import Settings

# Any other name is that of a table, which is read whole.
_QUERIES = {
    "size": """
        SELECT count(*) AS rows, count(DISTINCT product_id) AS products, count(DISTINCT store_id) AS stores,
            count(*) FILTER (assignment_prob < 1) AS randomised, min(date) AS first, max(date) AS last,
            (SELECT count(*) FROM held_out_rows) AS held_out,
            if(count(DISTINCT dayofweek(date)) = 1 AND first < last, 7, 1) AS period_days
        FROM logs
    """,
    "rejected": "SELECT count(*) AS lines FROM rejected_rows",
    "standing": """
        SELECT count(DISTINCT product_id) FILTER (supply IS NOT NULL) AS limited,
            count(*) FILTER (tax_rate > 0) AS taxed, median(today) AS today,
            (SELECT max(week) > 0 FROM demand_outlook) AS has_a_year
        FROM demand_series WHERE on_sale
    """,
    # Stock that would last a year limits no plan.
    "last_lots": """
        SELECT DISTINCT product_id FROM (FROM demand_series WHERE on_sale AND supply = 0) AS lot JOIN (
            SELECT product_id AS product, store_id AS store, 365 * sum(units) / (max(date) - min(date) + 1) AS yearly
            FROM logs SEMI JOIN (FROM demand_series WHERE supply = 0) USING (product_id) GROUP BY ALL
        ) ON product = product_id AND store IS NOT DISTINCT FROM store_id
        SEMI JOIN plan_products USING (product_id) WHERE stock_in_hand < yearly ORDER BY product_id
    """,
    "q_learning_prices": """
        SELECT policy, reference_from, reference_to, avg(multiplier) AS multiplier FROM q_learning_prices
        GROUP BY ALL ORDER BY policy, reference_from NULLS FIRST
    """,
    # Segments share weeks, and so their errors: their intervals' ends are added.
    "promotions_overall": """
        SELECT coalesce(sum(promotions), 0)::BIGINT AS promotions, min(reason) AS reason,
            (SELECT count(*) FROM promotions WHERE sitewide AND ci_low IS NOT NULL) AS sitewide,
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
    "plan_table": """
        SELECT plan.*, product_name, start FROM plan_products AS plan LEFT JOIN products USING (product_id)
        JOIN (SELECT product_id AS product, store_id AS store, min(date) AS start FROM plan_spells GROUP BY ALL)
            ON product = product_id AND store IS NOT DISTINCT FROM store_id
        ORDER BY change DESC, product_id, store_id
    """,
    "plan_losses": """
        SELECT coalesce(description, 'As fitted') AS description, loss.regret, loss.regret_percent, plausible
        FROM policy_regrets AS loss LEFT JOIN sensitivity ON model = scenario WHERE policy = 'plan'
        ORDER BY loss.regret DESC, model
    """,
    "segments": "FROM segments ORDER BY change DESC NULLS LAST, segment",
    # Of the plans that the headline says to follow; with none, of them all.
    "plan_value": """
        SELECT min(measure) AS measure, min(days) AS days, count(*) AS segments, sum(COLUMNS('^(baseline|change.*)$'))
        FROM policy_values SEMI JOIN (
            FROM segments WHERE planned QUALIFY tone != 'flat' OR bool_and(tone = 'flat') OVER ()
        ) USING (segment) WHERE policy = 'plan'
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
    can_hold_out: bool | None = None  # a segment cannot tell, as a rollout is of the whole shop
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

    @cached_property
    def money(self) -> Money:
        return Money(self.currency)

    @property
    def shows_gains(self) -> bool:
        """Not where the evidence was too weak for a plan. Want of costs is no such weakness."""
        is_sound = not self.is_observational and (self.policy_values["measure"] != self.settings.plan.aim).any()
        return bool(len(self.policy_values) and (self.plan_status["planned"].any() or is_sound))

    @property
    def candidate_names(self) -> list[str]:
        own = (each for each in self.settings.candidates if not each.policy)
        return [each.name or Constant(each.multiplier or 1).name for each in own]


def slope_scale(demand_model: pd.DataFrame) -> str:
    """What a slope acts on."""
    return "log-odds of a sale" if (demand_model["family"] == "binomial").any() else "log units"


def label_of(policy: str) -> str:
    if policy.startswith("constant_"):
        return f"all at {policy.removeprefix('constant_')}"
    return policy.replace("q_learning", "Q-learning").replace("_", " ").replace("pct", "%")
