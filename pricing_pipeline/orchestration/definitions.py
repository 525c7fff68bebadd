"""All of a project's Dagster definitions."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import dagster as dg

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.orchestration import cluster, segment_assets
from pricing_pipeline.orchestration.assignment_asset import assignments
from pricing_pipeline.orchestration.automation import (
    REFRESH_JOB,
    crash_sensor,
    daily_schedule,
    draw_schedule,
    failure_hook,
    file_sensor,
)
from pricing_pipeline.orchestration.event_log import keeping_engines
from pricing_pipeline.orchestration.gate_asset import gate_asset
from pricing_pipeline.orchestration.input_assets import log_assets, products
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.output_assets import report, warehouse
from pricing_pipeline.orchestration.partitions import Partitions
from pricing_pipeline.orchestration.progress import Progress
from pricing_pipeline.orchestration.session import Session, open_session
from pricing_pipeline.orchestration.stage_assets import stage_asset
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.stages.experiments import bandit_study
from pricing_pipeline.stages.order import MODEL_STAGES
from pricing_pipeline.warehouse.access import BusyError

MODELS_JOB, ASSIGN_JOB, STUDY_JOB = "models", "assign", "bandits"


def load_definitions(project: Project) -> dg.Definitions:
    """For a code location. It loads even if the project is missing or broken; runs then say what is wrong."""
    settings = Settings()
    with suppress(PricingError, OSError, BusyError):
        settings = load_settings(project.settings)
        if not cluster.is_worker():  # which may be on another machine than the database
            with open_session(project, None) as session:
                read_changed_files(session)
                Partitions.of(session)
    return build_definitions(project, settings)


def job_of(folder: str, name: str) -> dg.JobDefinition:
    """How another process rebuilds a job that the command line launched."""
    project = Project(Path(folder))
    return build_definitions(project, load_settings(project.settings)).resolve_job_def(name)


def build_definitions(project: Project, settings: Settings, session: Session | None = None) -> dg.Definitions:
    """Without a `session`, each process of a run opens its own."""

    @dg.resource(description="The project's lock, settings and database, held for as long as the process has steps.")
    def own_session(context: dg.InitResourceContext) -> Iterator[Session]:
        log = context.log or dg.get_dagster_logger()
        with (
            open_session(project, lambda: log.info("Waiting for another run.")) as session,
            keeping_engines(context.instance),
        ):
            yield session

    is_segmented, partitions = bool(settings.model.segment_by), Partitions.last_noted(project)
    if is_segmented:
        models = [segment_assets.segment_files, segment_assets.load_segments, segment_assets.bandit_study]
    else:
        models = [stage_asset(stage) for stage in (*MODEL_STAGES, bandit_study)]
    unpartitioned = [products, gate_asset(is_segmented=is_segmented), *models, assignments, report, warehouse]
    everything, loaded, study = (
        dg.AssetSelection.all(),
        dg.AssetSelection.assets(*unpartitioned),
        dg.AssetSelection.assets("bandit_study"),
    )
    operations = settings.operations
    hooks = {failure_hook(project)}
    return dg.Definitions(
        assets=[asset.with_hooks(hooks) for asset in (*log_assets(partitions), *unpartitioned)],
        jobs=[
            dg.define_asset_job(
                REFRESH_JOB, everything - study, description="Load a range of dates, then bring the results up to date."
            ),
            dg.define_asset_job(
                MODELS_JOB, loaded - study, description="Bring the results up to date from the logs that are loaded."
            ),
            dg.define_asset_job(
                ASSIGN_JOB,
                ["assignments", "warehouse"],
                description="Load decisions, or draw one for `pricing assign`.",
            ),
            dg.define_asset_job(
                STUDY_JOB, ["bandit_study", "report", "warehouse"], description="Compare ways of drawing prices."
            ),
        ],
        schedules=[daily_schedule(partitions, operations), draw_schedule(project, partitions, settings)],
        sensors=[file_sensor(project, partitions, operations), crash_sensor(project)],
        resources={
            "session": session or own_session,
            "project": project,
            "progress": session.progress if session else Progress(),
        },
        # One process holds the lock from the first step to the last, and spares each step a start-up.
        executor=cluster.executor(project, operations) if operations.executor == "celery" else dg.in_process_executor,
    )
