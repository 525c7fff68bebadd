"""All of a project's Dagster definitions."""

from collections.abc import Iterator
from contextlib import suppress

import dagster as dg

from pricing_pipeline.errors import PricingError
from pricing_pipeline.orchestration import decision_assets, experiment_assets, model_assets
from pricing_pipeline.orchestration.automation import (
    REFRESH_JOB,
    crash_sensor,
    daily_schedule,
    draw_schedule,
    failure_hook,
    file_sensor,
)
from pricing_pipeline.orchestration.gate_asset import checked_logs
from pricing_pipeline.orchestration.input_assets import log_assets, products
from pricing_pipeline.orchestration.intake import read_changed_files
from pricing_pipeline.orchestration.output_assets import report, warehouse
from pricing_pipeline.orchestration.partitions import Partitions
from pricing_pipeline.orchestration.session import Session, open_session
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.warehouse.access import BusyError

MODELS_JOB, ASSIGN_JOB, STUDY_JOB = "models", "assign", "bandits"


def load_definitions(project: Project) -> dg.Definitions:
    """For a code location. It loads even if the project is missing or broken; runs then say what is wrong."""
    settings = Settings()
    with suppress(PricingError, OSError, BusyError):
        settings = load_settings(project.settings)
        with open_session(project, None) as session:
            read_changed_files(session)
            Partitions.of(session)

    @dg.resource(description="The project's lock, settings and database, held for the whole run.")
    def session_resource(context: dg.InitResourceContext) -> Iterator[Session]:
        log = context.log or dg.get_dagster_logger()
        with open_session(project, lambda: log.info("Waiting for another run.")) as session:
            yield session

    return build_definitions(project, Partitions.last_noted(project), settings, session_resource)


def build_definitions(
    project: Project,
    partitions: Partitions,
    settings: Settings,
    session: Session | dg.ResourceDefinition,
) -> dg.Definitions:
    modules = (model_assets, decision_assets, experiment_assets)
    models = [each for module in modules for each in vars(module).values() if isinstance(each, dg.AssetsDefinition)]
    unpartitioned = [products, checked_logs, *models, report, warehouse]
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
        resources={"session": session},
        # One process holds the lock from the first step to the last, and spares each step a start-up.
        executor=dg.in_process_executor,
    )
