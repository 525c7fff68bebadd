"""The conclusion in words. Every sentence follows from the results."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pricing_pipeline.core.contracts.tables import table, text
from pricing_pipeline.core.demand.equation_fit import CLEAR
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.market.terms import CROSS, LONG_RUN, term_named
from pricing_pipeline.report.results import Results

Tone = Literal["plan", "flat", "caution", "none", "stop"]
HOLD_OUT = (
    "To confirm the plan, start it with `pricing rollout`, which keeps today's prices in some whole categories or "
    "stores, picked at random. Never split a category: its products may take each other's sales."
)
_SERIOUS_CHECKS = ["model_fit", "switching", "identification", "simulator_agreement", "backtest"]

VERDICT = table(
    "verdict",
    "The run's conclusion in words, in one row.",
    tone=text("plan, flat, caution, none, or stop for a rollout that lost."),
    headline=text("The recommendation."),
    estimate=text("The best sustained estimate that is not in-sample.", nullable=True),
    gain=text("What the plan should earn, or why there is none."),
    evidence=text("What that rests on."),
    next_step=text("What to do now."),
)
_WORTH_SAYING = 0.1  # the gap between today's demand and the recent weeks'


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    estimate: str | None
    gain: str
    evidence: str
    next_step: str


def verdict_of(results: Results) -> Verdict:
    tone, headline, next_step = _advice(results)
    status = results.plan_status.iloc[0]
    gain = _gain(results) if status["planned"] else status["reason"]
    return Verdict(tone, headline, _sustained(results), gain, _evidence(results), next_step)


def _advice(results: Results) -> tuple[Tone, str, str]:
    if not results.plan_status["planned"].iloc[0]:
        is_randomised = len(results.demand_model) and not results.is_observational
        next_step = "Settle the point above, and run again." if is_randomised else _experiment(results)
        return "none", "No price plan: keep your prices for now.", next_step
    if results.policy_values.set_index("policy").loc["plan", "gain_ci_low"] <= 0:
        headline = "No clear gain: the plan is not shown to beat your current pricing."
        if len(results.experiment_design) and not results.experiment_design["advised"].any():
            return "flat", headline, "Keep your prices. A further experiment would cost more than it teaches."
        return "flat", headline, "Keep your prices, or randomise for longer to narrow the interval."
    if results.is_observational:
        return "caution", f"From observational evidence only: {_moves(results)}.", _experiment(results)
    headline, failed = f"{_moves(results).capitalize()}.", results.failed_checks
    serious = failed["check_name"].isin(_SERIOUS_CHECKS) | (failed["severity"] == "error")
    if serious.any():
        return (
            "caution",
            headline,
            f"Look into the {failed['check_name'][serious].iloc[0]} check before you act on this.",
        )
    return "plan", headline, _confirmation(results)


def _experiment(results: Results) -> str:
    for design in results.experiment_design.query("chosen").itertuples():
        return (
            f"Run the proposed experiment: random prices on {counted(design.products, 'product')}, held for "
            f"{design.hold_days} days each, for {design.weeks} weeks. "
            "Adopt it with `pricing adopt`, then draw prices with the assign command."
        )
    return "Run an experiment with the assign command, once the logs and the rules leave some product two prices."


def _moves(results: Results) -> str:
    plan = results.plan_products
    is_cycled = (plan["changes"] > 0) & (results.plan_status["style"].iloc[0] == "high_low")
    held = plan.loc[~is_cycled, "mean_multiplier"].round(3)
    noun = "product" if plan["store_id"].isna().all() else "price"
    parts = []
    for side, group in {"above": held[held > 1], "below": held[held < 1], "at": held[held == 1]}.items():
        if len(group):
            about = "" if group.nunique() == 1 else "on average "
            distance = "" if side == "at" else f"{about}{round(100 * abs(group.mean() - 1), 1):g}% "
            parts.append(f"{counted(len(group), noun)} {distance}{side} list")
    holds = parts and "hold " + " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    cycles = is_cycled.any() and f"run high-low price cycles on {counted(int(is_cycled.sum()), noun)}"
    return "; ".join(str(part) for part in (cycles, holds) if part)


def _sustained(results: Results) -> str | None:
    """A policy learned from these logs is never offered as confirmation."""
    estimates = results.estimates_by("sustained")
    estimates = estimates[~estimates["in_sample"] & (estimates["status"] == "ok") & estimates["percent"].notna()]
    if estimates.empty:
        return None
    best = estimates.loc[estimates["percent"].idxmax()]
    multiplier = best["policy"].removeprefix("constant_")
    subject = (
        f"'{best['policy']}'" if multiplier == best["policy"] else f"holding every product at {multiplier} of list"
    )
    return (
        f"From the logs: {subject} would have earned {best['percent']:+.1f}% in {best['reward']} against the prices "
        f"logged; 95% interval {best['percent_ci_low']:+.1f}% to {best['percent_ci_high']:+.1f}%. This is the best "
        f"sustained estimate of {len(estimates)}, and relies on the '{best['anchor']}' anchor."
    )


def _gain(results: Results) -> str:
    values = results.policy_values.set_index("policy")
    plan, measure = values.loc["plan"], values.loc["plan", "measure"]
    base = values.loc["rule", measure]
    share = f" ({plan['gain'] / base:+.1%})" if base > 0 else ""
    return (
        f"In the model: the plan earns {results.money(plan['gain'], '+')} in {measure}{share} over "
        f"{plan['days']} days, against your current pricing; 95% interval {results.money(plan['gain_ci_low'], '+')} to "
        f"{results.money(plan['gain_ci_high'], '+')}."
    )


def _evidence(results: Results) -> str:
    if results.demand_model.empty:
        return "Evidence: none. These logs do not show how sales respond to price."
    model, slope = results.demand_model.iloc[0], results.demand_parameters.set_index("term").loc["long_run"]
    shown = f"long-run slope {slope['estimate']:.2f} (95% interval {slope['ci_low']:.2f} to {slope['ci_high']:.2f})"
    kind = "observational, so not causal" if results.is_observational else "randomised"
    return " ".join([f"Evidence: {kind}; {shown} from {counted(model['rows'], 'row')}.", *shop_in_words(results)])


def _confirmation(results: Results) -> str:
    step = HOLD_OUT
    at_edge, planned = int(results.plan_products["edge"].notna().sum()), len(results.plan_products)
    if 2 * at_edge > planned and results.experiment_design["advised"].any():
        step += f" {at_edge:,} of {planned:,} prices are at the edge of the ladder, so test a step further."
    return step


def shop_in_words(results: Results) -> list[str]:
    found = list(dict.fromkeys([*_effects(results), *_standing(results)]))
    sentences = [f"Counted in: {'; '.join(found)}."] if found else []
    findings = results.findings
    if len(failed := findings[findings["check_name"] == "model_fit"]):
        sentences.append(f"The model fails a check. {failed['message'].iloc[0]}")
    return [*sentences, *findings.loc[findings["check_name"] == "switching", "message"]]


def _effects(results: Results) -> Iterator[str]:
    for row in results.demand_terms[results.demand_terms["chance"] >= CLEAR].itertuples():
        term = term_named(row.term)
        if term.is_one_of(CROSS):
            how = "take sales from each other" if row.estimate > 0 else "sell together"
            yield f"{'some ' if row.differs else ''}products in a category {how}"
        elif term.on_visits and term.is_one_of(LONG_RUN):
            yield f"a 10% rise {'loses' if row.estimate < 0 else 'adds'} {abs(1.1**row.estimate - 1):.0%} of visits"
        elif term.topic == "earlier" and (row.estimate < 0) == ("stocking_up" in row.term):
            yield "a cheap week borrows sales from later ones"
        elif term.is_step and row.estimate < 0:
            yield f"sales drop in {term.meaning.removeprefix('Visits: ').lower()}"
        elif term.topic == "curve" and not term.is_step:
            yield "the response to price is not the same at every price"


def _standing(results: Results) -> Iterator[str]:
    standing = results.standing.iloc[0]
    if standing["limited"]:
        yield f"supply limits what {counted(int(standing['limited']), 'product')} can sell"
    if abs(change := standing["today"] - 1) > _WORTH_SAYING:
        yield f"demand is now {abs(change):.0%} {'above' if change > 0 else 'below'} that of the last 12 weeks"
    if standing["has_a_year"]:
        yield "the yearly season and trend"
    if standing["taxed"]:
        yield "tax, which is taken off every price"
