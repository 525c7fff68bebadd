"""The steps as Dagster's assets and checks."""

import gc
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import dagster as dg

from pricing_pipeline import progress
from pricing_pipeline.defs import running
from pricing_pipeline.defs.events import UP_TO_DATE, checks_of_step, evaluations, schema_metadata
from pricing_pipeline.defs.site import BANDITS, SEGMENT_QUEUE, Site, partitions_definition
from pricing_pipeline.defs.spare_cores import modelling_ahead
from pricing_pipeline.graph.segment import model_segment
from pricing_pipeline.graph.segment_folder import ROWS, Segment, current_segments
from pricing_pipeline.graph.step import ProjectStep, Step, is_result
from pricing_pipeline.steps import STEPS
from pricing_pipeline.version import code_version

# The schedule runs daily, so two days without a run means that it has stopped.
_FRESH = dg.FreshnessPolicy.time_window(fail_window=timedelta(hours=50), warn_window=timedelta(hours=26))
# Dagster's command line takes a range of partitions only if every selected asset has this.
_IN_ONE_RUN = dg.BackfillPolicy.single_run()
_AFTER = {"after": dg.In(dg.Nothing)}


def assets_of(site: Site, upstream: Iterable[dg.AssetKey | str]) -> list[dg.AssetsDefinition | dg.AssetSpec]:
    specs = {name: _spec(site, step) for name, step in STEPS.items()}
    specs["raw_logs"] = specs["raw_logs"].merge_attributes(deps=list(upstream))
    specs["logs"] = specs["logs"].replace_attributes(partitions_def=partitions_definition(site.partitions))
    models = [name for name, step in STEPS.items() if is_result(step)]
    return [
        *(_project_asset(site, step, specs[name]) for name, step in STEPS.items() if isinstance(step, ProjectStep)),
        _model_assets(site, {name: specs[name] for name in models}),
        # With no function of its own, "Materialize all" passes it by.
        *(specs[name] for name, step in STEPS.items() if step.on_request),
    ]


def warnings(site: Site) -> list[dg.AssetCheckKey]:
    """The checks that do not block."""
    return [spec.key for step in STEPS.values() for spec in _check_specs(site, step) if not spec.blocking]


def checks_of(site: Site) -> dg.AssetChecksDefinition:
    specs = [spec for step in STEPS.values() for spec in _check_specs(site, step) if not spec.blocking]

    @dg.multi_asset_check(
        name=site.name("findings"), specs=specs, can_subset=True, required_resource_keys={site.resource_key}
    )
    def findings(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        """Each asset's checks, as its step found them."""
        with running.plain_failures(context.op_execution_context, site, "findings"):
            session = site.session(context.op_execution_context)
            for step in (step for step in STEPS.values() if session.built(step.name)):
                for each in evaluations(site, session, step):
                    if each.asset_check_key in context.selected_asset_check_keys:
                        yield running.as_result(each)

    return findings


def bandits_job(site: Site, executor: dg.ExecutorDefinition) -> dg.JobDefinition:
    @dg.op(name=site.name("bandit_study"), out=dg.Out(dg.Nothing), required_resource_keys={site.resource_key})
    def study(context: dg.OpExecutionContext) -> Iterator[Any]:
        with running.plain_failures(context, site, "bandit_study"):
            session = site.session(context)
            running.require_deps(site, session, ["bandit_study"])
            model_segment(session.project, current_segments(session.store)[0], STEPS, ["bandit_study"])
            for name in ("bandit_study", "report", "warehouse"):
                yield from running.build(context, site, STEPS[name], is_output=False)
        yield dg.Output(None)

    @dg.job(name=site.name(BANDITS), executor_def=executor)
    def bandits() -> None:
        """Compare ways of drawing prices in the largest segment, and add that to the report."""
        study()

    return bandits


def _spec(site: Site, step: Step) -> dg.AssetSpec:
    metadata = schema_metadata(site, step)
    if step.name == "report" and site.report_url:
        metadata["report"] = dg.MetadataValue.url(site.report_url)
    return dg.AssetSpec(
        site.key(step.name),
        deps=map(site.key, step.deps),
        description=step.description + f" The job {site.name(BANDITS)} builds it." * step.on_request,
        group_name=site.name(step.group),
        kinds=set(step.kinds),
        metadata=metadata,
        code_version=None if step.on_request else code_version(),
        freshness_policy=_FRESH if UP_TO_DATE in checks_of_step(step) else None,
    )


def _check_specs(site: Site, step: Step) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=site.key(step.name), description=about, blocking=name in step.blocking)
        for name, about in checks_of_step(step).items()
    ]


def _project_asset(site: Site, step: ProjectStep, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    def build(context: dg.AssetExecutionContext) -> Iterator[Any]:
        with running.plain_failures(context, site, step.name):
            yield from running.build(context, site, step)

    return dg.multi_asset(
        name=site.name(step.name),
        specs=[spec],
        check_specs=[check for check in _check_specs(site, step) if check.blocking],
        backfill_policy=_IN_ONE_RUN,
        required_resource_keys={site.resource_key},
    )(build)


def _model_assets(site: Site, specs: dict[str, dg.AssetSpec]) -> dg.AssetsDefinition:
    """One op runs all the selected steps for a segment, since they share its fit and its plan, and one loads them."""
    with_project: dict[str, Any] = {"ins": _AFTER, "required_resource_keys": {site.resource_key}}

    def selected(context: dg.OpExecutionContext) -> list[str]:
        return [name for name, spec in specs.items() if spec.key in context.selected_asset_keys]

    @dg.op(name=site.name("changed_segments"), out=dg.DynamicOut(dg.Nothing), **with_project)
    def changed_segments(context: dg.OpExecutionContext) -> Iterator[dg.DynamicOutput[None]]:
        with running.plain_failures(context, site, "the models"):
            session, names = site.session(context), selected(context)
            running.require_deps(site, session, names)
            changed = []
            for segment in current_segments(session.store):
                if all(segment.folder(session.project, name).exists() for name in names):
                    progress.say("segment", f"{segment.name} (unchanged)")
                else:
                    changed.append(segment)
                    yield dg.DynamicOutput(None, segment.key)
            if session.settings.operations.executor != "celery":
                site.held(context).keep(modelling_ahead(session.project, changed, names))

    @dg.op(name=site.name("model"), ins=_AFTER, out=dg.Out(dg.Nothing), tags={"dagster-celery/queue": SEGMENT_QUEUE})
    def model(context: dg.OpExecutionContext) -> None:
        with running.plain_failures(context, site, "the models"):
            segment = Segment.read(site.project, str(context.get_mapping_key()))
            model_segment(site.project, segment, STEPS, selected(context))
        gc.collect()  # or one segment's arrays could outlive the start of the next
        context.add_output_metadata({"segment": segment.name})

    @dg.op(name=site.name("load"), out={name: dg.Out(dg.Nothing, is_required=False) for name in specs}, **with_project)
    def load(context: dg.OpExecutionContext) -> Iterator[Any]:
        for name in selected(context):
            with running.plain_failures(context, site, name):
                yield from running.build(context, site, STEPS[name])

    @dg.graph(name=site.name("modelling"), ins={ROWS: dg.GraphIn()}, out={name: dg.GraphOut() for name in specs})
    def modelling(segment_files: Any) -> Any:
        modelled = changed_segments(after=segment_files).map(lambda segment: model(after=segment))
        return load(after=modelled.collect())._asdict()

    return dg.AssetsDefinition.from_graph(
        modelling,
        keys_by_input_name={ROWS: site.key(ROWS)},
        keys_by_output_name={name: spec.key for name, spec in specs.items()},
        internal_asset_deps={name: {dep.asset_key for dep in spec.deps} for name, spec in specs.items()},
        can_subset=True,
        backfill_policy=_IN_ONE_RUN,
    ).map_asset_specs(lambda spec: specs[spec.key.path[-1]].replace_attributes(deps=spec.deps, skippable=True))
