"""Run a step inside a Dagster op: refuse inputs that are behind, build the asset, and report it."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from typing import Any

import dagster as dg

from pricing_pipeline import progress
from pricing_pipeline.core.errors import BlockedError, PricingError, counted, explain
from pricing_pipeline.defs import events
from pricing_pipeline.defs.alerts import alert_failed_checks, alert_failed_run
from pricing_pipeline.defs.site import JOBS, MODELS, REFRESH, Context, Site
from pricing_pipeline.graph.segment import load_results
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import ProjectStep, Step


@contextmanager
def plain_failures(context: Context, site: Site, name: str) -> Iterator[None]:
    """Turns an error into a failure that reads plainly, and tells the webhook."""
    try:
        yield
    except Exception as error:
        message = explain(error) or f"{name} failed on a fault in the pipeline itself:\n{traceback.format_exc()}"
        alert_failed_run(site.project, context.run.run_id, f"{name}: {message}", context.log)
        raise dg.Failure(message, allow_retries=not isinstance(error, PricingError)) from None


def require_deps(site: Site, session: Session, names: Sequence[str]) -> None:
    """Dagster stops only the run in which a check failed. This holds in every other run too."""
    if behind := session.behind(*_deps_of(session, names)):
        is_blocked = behind[0] == "checked_logs" and not session.built("checked_logs")
        job = REFRESH if is_blocked or {"raw_logs", "logs"} & set(behind) else MODELS
        raise PricingError(
            f"{names[0]} needs {behind[0]}, which has failed or has not run since the files, settings or code changed. "
            + "Mend any file that its checks name. " * is_blocked
            + f"Launch the job {site.name(job)}, or run `pricing run`."
        )


def build(context: Context, site: Site, step: Step, *, is_output: bool = True) -> Iterator[Any]:
    """The events of building one asset, which is an output of the op or is only reported by it."""
    session = site.session(context)
    if step.catches_up and set(behind := session.behind(*step.deps)) <= set(step.catches_up):
        if (
            step.name == "logs"
            and session.settings.sources
            and session.built("raw_logs").get("run_id") != session.run_id
        ):
            behind = list(dict.fromkeys(["raw_logs", *behind]))  # only asking a source can tell whether it has changed
        for name in behind:
            yield from build(context, site, session.steps[name], is_output=False)
    require_deps(site, session, [step.name])
    progress.working_on(step.name)
    own_dates = _dates_of(context, site) if step.name in ("raw_logs", "logs") else []
    if own_dates:
        session.request.partitions = own_dates[0], own_dates[-1] + timedelta(site.partitions.period_days - 1)
    before = session.built(step.name).get("version")
    try:
        with session.building(step):
            result = step.run(session) if isinstance(step, ProjectStep) else load_results(session, step)
    except BlockedError:
        yield from _checks(context, site, session, step)
        yield from _standing_checks(context, site, session)
        raise

    metadata, version = events.table_metadata(site, session, step, result), session.built(step.name)["version"]
    progress.say(step.name, result.outcome or counted(metadata["dagster/row_count"], "row"))
    if step.name == "logs":
        yield from events.report_dates(context, site, session, own_dates, result.dates)
    key = site.key(step.name)
    if is_output:
        yield dg.MaterializeResult(
            asset_key=key,
            metadata={} if own_dates and step.name == "logs" else metadata,
            data_version=dg.DataVersion(version),
        )
    else:
        yield dg.AssetMaterialization(key, metadata=metadata, tags={events.DATA_VERSION: version})
    yield from _checks(context, site, session, step)
    for name in result.renews:
        yield from build(context, site, session.steps[name], is_output=False)
    if version != before and not _goes_on_to_the_warehouse(context.run, site):
        # Dagster's own mark for an asset that is behind does not pass through partitions, nor beyond one link.
        for output in (each for each in session.steps.values() if events.UP_TO_DATE in events.checks_of_step(each)):
            yield from events.evaluations(site, session, output) if session.built(output.name) else ()


def as_result(evaluation: dg.AssetCheckEvaluation) -> dg.AssetCheckResult:
    names = ("asset_key", "check_name", "passed", "severity", "description", "metadata")
    return dg.AssetCheckResult(**{name: getattr(evaluation, name) for name in names})


def _goes_on_to_the_warehouse(run: dg.DagsterRun, site: Site) -> bool:
    """A run of a host's own job does not say what it selects, and so is taken not to."""
    return site.key("warehouse") in run.asset_selection if run.asset_selection else run.job_name in map(site.name, JOBS)


def _deps_of(session: Session, names: Sequence[str]) -> set[str]:
    steps = session.steps
    return {dep for name in names for dep in steps[name].deps if not steps[dep].on_request} - set(names)


def _dates_of(context: Context, site: Site) -> list[date]:
    if not (context.has_partition_key or context.has_partition_key_range):
        return []
    if context.has_partition_key:
        ends = [date.fromisoformat(context.partition_key)] * 2
    else:
        ends = [date.fromisoformat(key) for key in context.partition_key_range]
    first, last = ends
    if not site.partitions.first <= last <= (site.partitions.end or date.max):
        raise PricingError(f"{last} is no longer a partition of logs. Reload the code location, and launch again.")
    return [first + timedelta(days) for days in range(0, (last - first).days + 1, site.partitions.period_days)]


def _checks(context: Context, site: Site, session: Session, step: Step) -> Iterator[Any]:
    if step.checks:
        alert_failed_checks(site.project, context.run.run_id, events.findings_of(session, step), context.log)
    for each in events.evaluations(site, session, step):
        yield as_result(each) if each.check_name in step.blocking else each


def _standing_checks(context: Context, site: Site, session: Session) -> Iterator[dg.AssetCheckEvaluation]:
    """A launch from the asset graph plans every check, and Dagster shows those that a blocked run skips as failed."""
    if context.run.job_name not in map(site.name, JOBS):
        for step in (step for step in session.steps.values() if session.built(step.name)):
            yield from events.evaluations(site, session, step)
