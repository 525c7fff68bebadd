"""Each segment's conclusion in a row, and the shop's from those rows."""

import pandas as pd

from pricing_pipeline.core.errors import counted, some_of
from pricing_pipeline.report.results import Results
from pricing_pipeline.report.verdict import HOLD_OUT, Tone, Verdict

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
        row |= results.policy_values.set_index("policy").loc["plan", ["gain", "gain_ci_low", "gain_ci_high"]].to_dict()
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
        steps.append(HOLD_OUT)
    if to_keep:
        steps.append(f"For {some_of(to_keep, 3)}, see each segment's own next step.")
    findings = results.findings
    unmeasured = findings[findings["check_name"] == "switching"].sort_values("severity", ascending=False)["message"]
    evidence = " ".join([_evidence(segments), *unmeasured[:1]])
    return Verdict(tone, headline, None, _gain(results), evidence, " ".join(steps))


def _gain(results: Results) -> str:
    """Over every plan, the doubtful ones too: a sum of only the clear winners would be biased upward."""
    planned = results.segments.query("planned")
    if planned.empty:
        first = results.segments.iloc[0]
        return f"No segment has a plan. In {first['segment']}: {first['reason']}"
    # Segments share weeks, and so their errors. Adding the intervals' ends holds however closely they move together.
    gain, low, high = (results.money(planned[name].sum(), "+") for name in ("gain", "gain_ci_low", "gain_ci_high"))
    value = results.plan_value
    return (
        f"In the model: the plans of {counted(len(planned), 'segment')} earn {gain} in {value['measure'].iloc[0]} over "
        f"{value['days'].min()} days, against your current pricing; their 95% intervals add up to {low} to {high}."
    )


def _evidence(segments: pd.DataFrame) -> str:
    kinds = segments["evidence"].replace("observational", "observational, so not causal,").fillna("none")
    counts = "; ".join(f"{kind} in {counted(count, 'segment')}" for kind, count in kinds.value_counts().items())
    slopes = segments.loc[segments["evidence"] == "randomised", "long_run"]
    spread = (
        f" Randomised long-run slopes run from {slopes.min():.2f} to {slopes.max():.2f}." if len(slopes) > 1 else ""
    )
    return f"Evidence: {counts}.{spread}"
