"""What has happened since a plan was made, in words. Where it contradicts the model, it has the last word."""

from dataclasses import replace

import pandas as pd

from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.experiments.watching import gaps_in_words
from pricing_pipeline.project import PRICES_TO
from pricing_pipeline.report.history import promotions_in_words, tests_in_words
from pricing_pipeline.report.money import Money
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import Verdict

_TO_END = "end the rollout: pricing rollout DIR --end --date DATE"
_MEASURED = "This is measured against a random holdout, and rests on no model."
_AGAIN = "Adopt the proposed experiment with `pricing adopt`, then draw prices with `pricing assign`."


def rollout_in_words(status: pd.Series) -> str:
    return f"{_lift_in_words(status)} {gaps_in_words(status['left_out'], status['unlogged'])}".strip()


def _lift_in_words(status: pd.Series) -> str:
    if pd.isna(status["date"]):
        return f"The rollout begins on {status['start']:%Y-%m-%d}, and has no sales yet."
    if pd.isna(status["ci_low"]):
        return f"Up to {status['date']:%Y-%m-%d}, there is too little to compare the plan with the old prices."
    forecast = "" if pd.isna(status["forecast"]) else f" The plan forecast {status['forecast']:+.1%}."
    return (
        f"Against the holdout: from {status['start']:%Y-%m-%d} to {status['date']:%Y-%m-%d}, the plan changed "
        f"{status['measure']} by {status['lift']:+.1%} (likely {status['ci_low']:+.1%} to "
        f"{status['ci_high']:+.1%}).{forecast}"
    )


def forecast_in_words(check: pd.Series, money: Money) -> str:
    gap = (check["earned"] - check["forecast"]) / max(abs(check["forecast"]), 1e-9)
    return (
        f"Since {check['plan_date']:%Y-%m-%d}, {check['measure']} has been {abs(gap):.0%} "
        f"{'above' if gap > 0 else 'below'} what that day's plan forecast at the prices charged: "
        f"{money(check['earned'])} against {money(check['forecast'])}."
    )


def standing_advice(results: Results) -> str | None:
    """A stop stands until new prices have been drawn; any other advice, while the rollout is open."""
    for status in results.rollout_status.itertuples():
        if status.is_open or (status.advice == "stop" and not status.is_superseded):
            return str(status.advice)
    return None


def in_the_light_of_events(verdict: Verdict, results: Results) -> Verdict:
    if not results.size["randomised"].iloc[0] and verdict.tone == "none":
        verdict = _from_history(verdict, results)
    if advice := standing_advice(results):
        return _on_the_rollout(advice, results.rollout_status.iloc[0], verdict)
    for _, check in results.forecast_check.query("has_parted and earned < forecast").head(1).iterrows():
        command = "pricing rollout" if results.can_hold_out else "pricing rollout --alternate"
        return replace(
            verdict,
            tone="caution",
            headline="Sales have fallen short of the last plan's forecast: do not rely on this plan yet.",
            gain=forecast_in_words(check, results.money),
            figure=None,
            evidence="The model may be wrong, or demand may have moved for another reason; only a holdout can tell.",
            next_step=f"If you followed the plan, go back to your old prices, or test it with `{command}`.",
        )
    for _, status in results.rollout_status.query("advice == 'adopt' and not is_superseded").iterrows():
        step = "The rollout is over. Where this plan differs from the prices that you adopted, a new one can test that."
        return replace(verdict, estimate=rollout_in_words(status), next_step=step)
    for row in results.experiment_progress.itertuples():
        if row.weeks_done < row.weeks:
            left = counted(round(row.weeks - row.weeks_done) or 1, "week")
            step = f"The experiment has {left} to go: keep drawing prices with `pricing assign`."
            return replace(verdict, next_step=f"{step} {verdict.next_step}" if verdict.tone == "caution" else step)
    return verdict


def _from_history(verdict: Verdict, results: Results) -> Verdict:
    """A shop that has never randomised is first told what its own changes earned."""
    found = [*tests_in_words(results)[:2], *filter(None, [promotions_in_words(results)])]
    return replace(verdict, estimate=" ".join(found) or None)


def _on_the_rollout(advice: str, status: pd.Series, verdict: Verdict) -> Verdict:
    measure, lead = status["measure"], rollout_in_words(status)
    if advice == "stop":
        again = "The model was wrong about these prices, so run a new experiment before you plan again."
        if not status["is_open"]:
            return Verdict("stop", f"The rollout lost {measure}: keep your old prices.", None, lead, again, _AGAIN)
        step = f"Charge the prices in {PRICES_TO['stop']}, and {_TO_END}"
        return Verdict("stop", f"Stop the rollout: the plan is losing {measure}.", None, lead, again, step)
    if advice == "adopt":
        step = f"Charge the prices in {PRICES_TO['adopt']}, and {_TO_END}"
        return Verdict("plan", "Adopt the plan everywhere: it beats the holdout.", None, lead, _MEASURED, step)
    headline = "Keep the rollout running: it is too early to tell."
    if pd.isna(status["date"]):
        headline = f"Charge the rollout's prices from {status['start']:%Y-%m-%d}."
    step = f"Charge the prices in assignments/rollouts/{status['start']:%Y-%m-%d}.csv, and run again as sales come in."
    return Verdict("flat", headline, None, lead, _MEASURED, step)
