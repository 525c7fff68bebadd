"""The conclusion in words. Every sentence follows from the results."""

from dataclasses import dataclass
from typing import Literal

from pricing_pipeline.errors import counted
from pricing_pipeline.report.results import Results

_EXPERIMENT = (
    "Run an experiment: draw each product's price from the ladder at random, hold it for a week, log the "
    "probability of the draw, and repeat for about twelve weeks."
)


@dataclass(frozen=True)
class Verdict:
    tone: Literal["plan", "flat", "caution", "none"]
    headline: str
    gain: str
    evidence: str
    next_step: str


def verdict_of(results: Results) -> Verdict:
    status, evidence = results.plan_status.iloc[0], _evidence(results)
    is_randomised = len(results.model) and not results.is_observational
    if not status["planned"]:
        next_step = "Settle the point above, and run again." if is_randomised else _EXPERIMENT
        return Verdict("none", "No price plan: keep your prices for now.", status["reason"], evidence, next_step)

    values = results.values.set_index("policy")
    best, measure = values.loc["fixed"], values.loc["fixed", "measure"]
    base = values.loc["rule", measure]
    share = f" ({best['gain'] / base:+.1%})" if base > 0 else ""
    gain = (
        f"The model expects {results.money(best['gain'], '+')} in {measure}{share} over {best['days']} days, against "
        f"repeating past prices; 95% interval {results.money(best['gain_ci_low'], '+')} to "
        f"{results.money(best['gain_ci_high'], '+')}."
    )
    if best["gain_ci_low"] <= 0:
        headline = "No clear gain: the plan is not shown to beat your past prices."
        return Verdict(
            "flat",
            headline,
            gain,
            evidence,
            "Keep your prices, or randomise for longer to narrow the interval.",
        )
    if results.is_observational:
        return Verdict("caution", f"From observational evidence only: {_moves(results)}.", gain, evidence, _EXPERIMENT)
    headline = f"{_moves(results).capitalize()}."
    if (results.failed_checks["severity"] == "error").any():
        return Verdict("caution", headline, gain, evidence, "Look into the rows in error before you act on this.")
    return Verdict("plan", headline, gain, evidence, _confirmation(results))


def _moves(results: Results) -> str:
    multiplier = results.plan["multiplier"]
    noun = "product" if results.plan["store_id"].isna().all() else "price"
    groups = {
        "above": multiplier[multiplier > 1],
        "below": multiplier[multiplier < 1],
        "at": multiplier[multiplier == 1],
    }
    parts = []
    for side, group in groups.items():
        if len(group):
            about = "" if group.nunique() == 1 else "on average "
            distance = "" if side == "at" else f"{about}{100 * abs(group.mean() - 1):.3g}% "
            parts.append(f"{counted(len(group), noun)} {distance}{side} list")
    return "hold " + " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _evidence(results: Results) -> str:
    if results.model.empty:
        return "Evidence: none. These logs do not show how sales respond to price."
    model, slope = results.model.iloc[0], results.parameters.set_index("term").loc["long_run"]
    shown = f"long-run slope {slope['estimate']:.2f} (95% interval {slope['ci_low']:.2f} to {slope['ci_high']:.2f})"
    if results.is_observational:
        return f"Evidence: observational, so not causal; {shown} from {counted(model['rows'], 'row')}."
    return f"Evidence: randomised; {shown} from {counted(model['rows'], 'row')}, with the '{model['anchor']}' anchor."


def _confirmation(results: Results) -> str:
    step = "Try the plan on a random half of the products before using it everywhere."
    rungs, multiplier = results.open_rungs["multiplier"], results.plan["multiplier"]
    at_edge = int(multiplier.isin([rungs.min(), rungs.max()]).sum())
    if 2 * at_edge > len(multiplier):
        step += f" {at_edge:,} of {len(multiplier):,} prices are at the edge of those tested, so test a step further."
    return step
