"""The assets of a shop that is modelled in segments: a step for each, and one that loads all their results."""

import gc
from collections.abc import Iterator
from typing import Any

import dagster as dg

from pricing_pipeline.core.contracts.findings import FINDINGS
from pricing_pipeline.core.contracts.segments import SEGMENTS
from pricing_pipeline.orchestration.alerts import alert_failed_checks
from pricing_pipeline.orchestration.check_results import ROWS_SHOWN, check_results, check_specs
from pricing_pipeline.orchestration.metadata import schema_metadata
from pricing_pipeline.orchestration.progress import Progress
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.orchestration.stage_assets import description_of
from pricing_pipeline.orchestration.step import plain_failures, result, step
from pricing_pipeline.project import Project
from pricing_pipeline.stages import segments
from pricing_pipeline.stages.audit import checked_logs as audit
from pricing_pipeline.stages.experiments import bandit_study as bandit_stage
from pricing_pipeline.stages.order import MODEL_STAGES
from pricing_pipeline.warehouse.segments import with_segment

SEGMENT_QUEUE = "segments"
_AFTER = {"after": dg.In(dg.Nothing)}
# The stage behind each asset that the loading step gives.
_STAGES = {"segments": audit, **{stage.name: stage for stage in MODEL_STAGES}}


@dg.op(ins=_AFTER, out=dg.DynamicOut(dg.Nothing))
def split(session: dg.ResourceParam[Session]) -> Iterator[dg.DynamicOutput[None]]:
    with step(session, "segment_files", ["checked_logs"]):
        keys = segments.split(session.project, session.store, session.settings)
        session.mark("segment_files")
    for key in keys:
        yield dg.DynamicOutput(None, key)


@dg.op(ins=_AFTER, out=dg.Out(dg.Nothing), tags={"dagster-celery/queue": SEGMENT_QUEUE})
def model(
    context: dg.OpExecutionContext, project: dg.ResourceParam[Project], progress: dg.ResourceParam[Progress]
) -> None:
    key = str(context.get_mapping_key())
    progress.started(f"segment {key.rpartition('_')[0]}")
    with plain_failures():
        name, is_new = segments.model_segment(project, key)
    gc.collect()  # or one segment's arrays could outlive the start of the next
    context.add_output_metadata({"segment": name, "modelled": is_new})
    progress.finished("segment", name if is_new else f"{name} (unchanged)")


@dg.op(ins=_AFTER, out=dg.Out(dg.Nothing))
def gather() -> None:
    """Waits for every segment."""


@dg.graph_asset(ins={"checked_logs": dg.AssetIn(dagster_type=dg.Nothing)}, group_name="segments", kinds={"parquet"})
def segment_files(checked_logs: Any) -> Any:
    """Each segment's results and report, as files that never change. A step of its own writes each."""
    return gather(after=split(after=checked_logs).map(lambda each: model(after=each)).collect())


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            "segments",
            deps=["segment_files"],
            group_name="segments",
            description=SEGMENTS.description,
            kinds={"duckdb"},
            metadata=schema_metadata(with_segment(SEGMENTS)),
        ),
        *(
            dg.AssetSpec(
                stage.name,
                deps=["segments" if name == audit.name else name for name in stage.deps],
                **description_of(stage, is_segmented=True),
            )
            for stage in MODEL_STAGES
        ),
    ],
    check_specs=[spec for asset, stage in _STAGES.items() for spec in check_specs(asset, stage.checks)],
)
def load_segments(
    context: dg.AssetExecutionContext, session: dg.ResourceParam[Session]
) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
    store = session.store
    with step(session, "segments", ["checked_logs", "segment_files"]), store.transaction():
        segments.load(session.project, store)
        for asset in _STAGES:
            session.mark(asset)
    findings = store.frame(f"SELECT {', '.join(FINDINGS.columns)} FROM findings WHERE segment IS NOT NULL")
    alert_failed_checks(session.project, context.run.run_id, findings, context.log)
    rows = {"reward_rate": store.frame(f"FROM held_out_rows LIMIT {ROWS_SHOWN}")}
    for asset, stage in _STAGES.items():
        yield result(session, asset, asset)
        yield from check_results(asset, findings[findings["asset"] == stage.name], stage.checks, rows)


@dg.asset(deps=bandit_stage.deps, **description_of(bandit_stage, is_segmented=True))
def bandit_study(session: dg.ResourceParam[Session]) -> dg.MaterializeResult[None]:
    with step(session, "bandit_study", bandit_stage.deps):
        figures = segments.study_bandits(session.project, session.store, session.settings)
        session.mark("bandit_study")
    return result(session, "bandit_study", "bandit_study", figures)
