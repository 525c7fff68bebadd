"""Fill the report's template."""

from dataclasses import replace

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from pricing_pipeline.core.errors import counted
from pricing_pipeline.report import evidence_charts, history, plan, policy_charts
from pricing_pipeline.report.money import figure
from pricing_pipeline.report.results import Results, label_of
from pricing_pipeline.report.verdict import Verdict, is_adopted, shop_in_words


def render_report(results: Results, verdict: Verdict, changes: list[str], dates: str) -> str:
    """report.html: the whole shop's page, or the one that sums up its segments."""
    if results.segment_by:
        return _render("overview.html", results, verdict, changes=changes, dates=dates)
    key = results.answer_key
    if key is not None and set(key["product_id"]) != set(results.demand_products["product_id"]):
        results = replace(results, answer_key=None)  # the folder now holds some other shop
    return _render("report.html", results, verdict, changes=changes, dates=dates, truth=_against_truth(results))


def dates_of(results: Results) -> str:
    last = results.size["last"].iloc[0] + pd.Timedelta(days=results.size["period_days"].iloc[0] - 1)
    today = results.settings.operations.today
    return f"Report of {today:%Y-%m-%d}, on sales up to {last:%Y-%m-%d}."


def render_segment(results: Results, verdict: Verdict) -> str:
    return _render("report.html", results, verdict, dates=dates_of(results), truth=[])


def _render(template: str, results: Results, verdict: Verdict, **more: object) -> str:
    environment = Environment(
        loader=PackageLoader("pricing_pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "money": results.money,
        "figure": figure,
        "counted": counted,
        "rows": _records,
        "label": label_of,
    }
    return environment.get_template(template).render(
        **more,
        sections=[environment.from_string(section) for section in results.sections],
        leading=[environment.from_string(section) for section in results.leading],
        r=results,
        verdict=verdict,
        shop_in_words=shop_in_words,
        size=results.size.iloc[0].to_dict(),
        evidence=evidence_charts,
        history=history,
        policies=policy_charts,
        plan=plan,
        is_adopted=is_adopted,
        by_gravity=lambda severity: severity.map({"error": 0, "warning": 1, "info": 2}),
    )


def _records(frame: pd.DataFrame) -> list[dict[str, object]]:
    """With None for what is missing."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _against_truth(results: Results) -> list[dict[str, object]]:
    if results.answer_key is None:
        return []
    truth = results.answer_key.mean(numeric_only=True).rename("truth")
    both = results.demand_parameters.join(truth, on="term", how="inner")
    return _records(both.assign(covered=both["truth"].between(both["ci_low"], both["ci_high"])))
