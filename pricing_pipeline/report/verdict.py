"""The first screen: what to do, what it should earn, how sure that is, and what comes next, in a trader's words.

Every sentence is built from the values of the table that backs it.
"""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from pricing_pipeline.core.contracts.tables import table, text
from pricing_pipeline.core.demand.equation_fit import CLEAR
from pricing_pipeline.core.demand.outlook import FEWEST_WEEKS_FOR_A_YEAR
from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.core.market.terms import CROSS, LONG_RUN, term_named
from pricing_pipeline.report.results import Results

Tone = Literal["plan", "flat", "caution", "none", "stop"]
_HOLD_OUT = "Start with `pricing rollout`, which keeps today's prices in some whole categories or stores, to prove it."
_ROLLOUT_STEPS = {
    True: _HOLD_OUT,
    False: "Start with `pricing rollout --alternate`, to prove it: with too few categories or stores to hold some out, "
    "the whole shop takes turns at the new prices and today's.",
    None: f"{_HOLD_OUT} With fewer than eight of those, add `--alternate`.",
}
_SERIOUS_CHECKS = ["model_fit", "switching", "identification", "simulator_agreement", "backtest"]

VERDICT = table(
    "verdict",
    "The run's conclusion in words, in one row.",
    tone=text("plan, flat, caution, none, or stop for a rollout that lost."),
    headline=text("What to do."),
    gain=text("What that should earn against today's prices, or why there is no plan."),
    estimate=text("What has been measured beside that, such as past promotions.", nullable=True),
    evidence=text("How sure it is, and what it rests on."),
    next_step=text("What to do next."),
    dates=text("The report's date, and the data's last."),
)
_WORTH_SAYING = 0.1  # the gap between today's demand and the recent weeks'
_HALF_A_CENT = 0.005
_ENOUGH_TO_LEAD = 0.1  # the share of the plan's products that a premise is about


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    estimate: str | None
    gain: str
    evidence: str
    next_step: str
    figure: str | None = None  # the one in `gain` that leads


def verdict_of(results: Results) -> Verdict:
    return with_premises(_of_the_plan(results), results)


def with_premises(verdict: Verdict, results: Results) -> Verdict:
    """What the plan takes for granted, because the logs cannot tell."""
    size = results.size.iloc[0]
    if verdict.figure and (size["last"] - size["first"]).days // 7 + 1 < FEWEST_WEEKS_FOR_A_YEAR:
        season = "The logs are too short to show the seasons, so the figure takes demand to stay as it is now."
        verdict = replace(verdict, evidence=f"{verdict.evidence} {season}")
    if len(lots := results.last_lots["product_id"]):
        choice = (
            f"The logs show no delivery of {counted(len(lots), 'product')} ({some_of(lots, 3)}), so the plan prices "
            "them to sell only the stock in hand. If more will come, leave their stock blank and run again: their "
            "best prices may be lower."
        )
        verdict = replace(verdict, evidence=f"{verdict.evidence} {choice}")
        if len(lots) >= _ENOUGH_TO_LEAD * results.plan_products["product_id"].nunique():
            verdict = replace(
                verdict,
                tone="caution" if verdict.tone == "plan" else verdict.tone,
                headline=f"If no more stock arrives: {verdict.headline[0].lower()}{verdict.headline[1:]}",
                next_step=f"First settle whether more stock will come. {verdict.next_step}",
            )
    return verdict


def _of_the_plan(results: Results) -> Verdict:
    status = results.plan_status.iloc[0]
    if not status["planned"]:
        is_randomised = len(results.demand_model) and not results.is_observational
        next_step = "Settle the point above, and run again." if is_randomised else experiment_step(results)
        return Verdict(
            "none", "No price plan: keep your prices for now.", None, status["reason"], _basis(results), next_step
        )
    plan, moves = results.policy_values.set_index("policy").loc["plan"], moves_of(results.plan_products)
    is_advised = results.experiment_design["advised"].any()
    further = (
        experiment_step(results) if is_advised else "Keep your prices. No further experiment would pay for itself."
    )
    if not moves:
        gain = "No price that you have tested should earn more."
        return Verdict("flat", "Keep today's prices: they are the plan.", None, gain, _basis(results), further)
    figure, gain, likely = gain_in_words(results, plan)
    evidence, failed = f"{likely} {_basis(results)}", results.failed_checks
    serious = failed.loc[failed["check_name"].isin(_SERIOUS_CHECKS) | (failed["severity"] == "error"), "check_name"]
    if plan["change_ci_low"] <= 0:
        return Verdict("flat", "No clear gain: keep today's prices for now.", None, gain, evidence, further, figure)
    if results.is_observational:
        headline = f"From observational evidence only: {moves}."
        return Verdict("caution", headline, None, gain, evidence, experiment_step(results), figure)
    headline = f"{moves.capitalize()}."
    if len(serious):
        step = f"Read the {serious.iloc[0]} check before you act on this."
        return Verdict("caution", headline, None, gain, evidence, step, figure)
    return Verdict("plan", headline, None, gain, evidence, _confirmation(results), figure)


def gain_in_words(results: Results, value: pd.Series, subject: str = "The plan") -> tuple[str, str, str]:
    """The lead figure, its sentence, and that of its interval."""
    figure, low, high = (results.money(value[name], "+") for name in ("change", "change_ci_low", "change_ci_high"))
    share = f" ({value['change'] / value['baseline']:+.1%})" if value["baseline"] > 0 else ""
    measure, days = value["measure"], value["days"]
    gain = f"{subject} should earn {figure} in {measure}{share} over {days} days, against today's prices."
    return figure, gain, f"Likely between {low} and {high}."


def moves_of(plan: pd.DataFrame) -> str:
    """Empty if every price stays. A price that is reached in steps is told by where it ends."""
    steady = plan[~plan["is_cycled"]]
    moves = (steady["final_price"] / steady["today_price"] - 1)[
        (steady["final_price"] - steady["today_price"]).abs() > _HALF_A_CENT
    ]
    parts = [f"run high-low cycles on {counted(len(plan) - len(steady), 'price')}"] * (len(steady) < len(plan))
    for verb, group in {"raise": moves[moves > 0], "cut": -moves[moves < 0]}.items():
        if len(group):
            about = "" if group.max() - group.min() < 0.01 else " on average"
            percent = round(100 * group.mean(), int(group.mean() < 0.03))
            parts.append(f"{verb} {counted(len(group), 'price')} by {percent:g}%{about}")
    parts += [f"keep {len(steady) - len(moves):,}"] * bool(parts and len(moves) < len(steady))
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def experiment_step(results: Results) -> str:
    for design in results.proposal.itertuples():
        if is_adopted(results):
            return (
                "The experiment is adopted. Before each hold, draw its prices with `pricing assign` and charge them; "
                "run again as sales come in."
            )
        cost = f" It should cost about {results.money(design.cost)}." if design.cost > 0 else ""
        return (
            f"Run the proposed experiment: random prices on {counted(design.products, 'product')}, held for "
            f"{design.hold_days} days each, for {design.weeks} weeks.{cost} Start it with `pricing adopt`."
        )
    return "Run an experiment with `pricing assign`, once the logs and the rules leave some product two prices."


def is_adopted(results: Results) -> bool:
    own = results.settings.experiment.model_dump(mode="json", exclude_unset=True)
    proposed = (tomllib.loads(each)["experiment"] for each in results.proposal["settings"])
    return any(all(own.get(name) == value for name, value in each.items()) for each in proposed)


def _basis(results: Results) -> str:
    if results.demand_model.empty:
        return "These logs do not show how sales respond to price."
    if results.is_observational:
        return "The evidence is observational: it credits price with the marketing and seasons that came with it."
    model = results.demand_model.iloc[0]
    return " ".join([f"The evidence is {counted(model['draws'], 'price')} drawn at random.", *shop_in_words(results)])


def rollout_step(results: Results) -> str:
    return _ROLLOUT_STEPS[results.can_hold_out]


def _confirmation(results: Results) -> str:
    step = rollout_step(results)
    at_edge, planned = int(results.plan_products["edge"].notna().sum()), len(results.plan_products)
    if 2 * at_edge <= planned or not results.experiment_design["advised"].any():
        return step
    if is_adopted(results):
        return f"{step} Or first run the experiment that you adopted, with `pricing assign`."
    return f"{step} Then test a step further: {at_edge:,} of these prices are at the end of the range tested."


def shop_in_words(results: Results) -> list[str]:
    found = list(dict.fromkeys([*_effects(results), *_standing(results)]))
    sentences = [f"Counted in: {'; '.join(found)}."] if found else []
    findings = results.findings
    if len(failed := findings[findings["check_name"] == "model_fit"]):
        sentences.append(f"The model fails a check. {failed['message'].iloc[0].partition(' So the estimates')[0]}")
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
