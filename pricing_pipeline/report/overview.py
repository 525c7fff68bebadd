"""Each segment's conclusion in a row, and the shop's from those rows."""

import pandas as pd

from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import (
    Tone,
    Verdict,
    experiment_step,
    gain_in_words,
    is_adopted,
    rollout_step,
    with_premises,
)

_GRAVEST_FIRST: tuple[Tone, ...] = ("caution", "plan", "flat", "none")


def segment_row(results: Results, verdict: Verdict) -> pd.DataFrame:
    size, status = results.size.iloc[0], results.plan_status.iloc[0]
    slope = results.demand_parameters.set_index("term").reindex(["long_run"]).iloc[0]
    row = {
        **{name: getattr(verdict, name) for name in ("tone", "headline", "next_step")},
        **size[["rows", "products"]],
        "last_date": size["last"],
        **status[["planned", "reason"]],
        "evidence": slope["evidence"],
        "long_run": slope["estimate"],
        **slope[["ci_low", "ci_high"]].add_prefix("long_run_"),
    }
    if status["planned"]:
        row |= results.policy_values.set_index("policy").loc["plan"].filter(regex="^(gain|change)").to_dict()
    return pd.DataFrame([row])


def overall_verdict(results: Results) -> Verdict:
    segments = results.segments
    by_tone = {tone: list(segments.loc[segments["tone"] == tone, "segment"]) for tone in _GRAVEST_FIRST}
    tone = next(tone for tone in _GRAVEST_FIRST if by_tone[tone])
    to_change, to_keep = by_tone["plan"] + by_tone["caution"], by_tone["flat"] + by_tone["none"]
    everywhere = counted(len(segments), "segment")
    if not to_change:
        kind = "No clear gain" if by_tone["flat"] else "No price plan"
        headline = f"{kind} in any of {everywhere}: keep your prices for now."
    elif to_keep:
        headline = f"Follow the plan in {len(to_change):,} of {everywhere}, and keep your prices in {len(to_keep):,}."
    else:
        headline = f"Follow the plan in every segment ({len(segments):,})."
    if (segments["planned"] & (segments["evidence"] == "observational")).any():
        headline = f"Partly from observational evidence: {headline[0].lower()}{headline[1:]}"

    steps = []
    if by_tone["caution"]:
        steps.append(f"Read the cautions for {some_of(by_tone['caution'], 3)} before you act.")
    if to_change:
        steps.append(rollout_step(results))
    if to_keep and not to_change and results.experiment_design["advised"].any():
        steps.append(
            experiment_step(results) if is_adopted(results) else "Start the proposed experiment with `pricing adopt`."
        )
    elif to_keep:
        steps.append(f"For {some_of(to_keep, 3)}, see each segment's own next step.")
    findings, planned = results.findings, segments["planned"].any()
    unmeasured = findings[findings["check_name"] == "switching"].sort_values("severity", ascending=False)["message"]
    first = segments.iloc[0]
    figure, gain, likely = None, f"No segment has a plan. In {first['segment']}: {first['reason']}", ""
    if planned:
        # Segments share weeks, and so errors. Adding the intervals' ends holds however closely they move together.
        value = results.plan_value.iloc[0]
        subject = f"The plan{'s' * bool(value['segments'] > 1)} of {counted(value['segments'], 'segment')}"
        figure, gain, likely = gain_in_words(results, value, subject)
    evidence = " ".join([likely, _evidence(segments), *unmeasured[:1]]).strip()
    verdict = Verdict(tone, headline, cost_in_words(results), gain, evidence, " ".join(steps), figure)
    return with_premises(verdict, results)


def cost_in_words(results: Results) -> str | None:
    advised = results.experiment_design.query("advised")
    if advised["cost"].sum() <= 0:
        return None
    cost = results.money(advised["cost"].sum())
    return f"The experiments proposed for {counted(len(advised), 'segment')} would cost about {cost} in all."


def _evidence(segments: pd.DataFrame) -> str:
    kinds = segments["evidence"].replace(
        {"observational": "observational only", "randomised": "prices drawn at random"}
    )
    counts = kinds.fillna("none").value_counts()
    return f"The evidence is {'; '.join(f'{kind} in ' + counted(count, 'segment') for kind, count in counts.items())}."
