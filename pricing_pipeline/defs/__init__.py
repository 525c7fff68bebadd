"""A project as Dagster definitions. No other package imports Dagster."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import dagster as dg

from pricing_pipeline.defs import assets, automation, cluster
from pricing_pipeline.defs.site import ASSIGN, MODELS, REFRESH, Site
from pricing_pipeline.steps import STEPS

__all__ = ["build_defs"]


def build_defs(
    folder: str | PathLike[str], prefix: str | None = None, upstream: Iterable[dg.AssetKey | str] = ()
) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of the project in `folder`, to merge with a host's own.

    With a `prefix`, keys read `prefix/logs` and other names `prefix_refresh`. `upstream` names the host's assets that
    fill raw/. It reads only the settings, and loads even if the project is missing or broken: runs say what is wrong.
    """
    return definitions_of(Site.of(Path(folder), prefix), upstream)


def definitions_of(site: Site, upstream: Iterable[dg.AssetKey | str] = ()) -> dg.Definitions:
    executor = executor_of(site)

    def job(name: str, steps: Iterable[str], description: str) -> Any:
        # Each step reports its own checks. Planned here too, all would show as failed in a run that is blocked.
        selection = dg.AssetSelection.assets(*map(site.key, steps)) - dg.AssetSelection.checks(*assets.warnings(site))
        return dg.define_asset_job(site.name(name), selection, description=description, executor_def=executor)

    every_run = [name for name, step in STEPS.items() if not step.on_request]
    return dg.Definitions(
        assets=assets.assets_of(site, upstream),
        asset_checks=[assets.checks_of(site)],
        jobs=[
            job(REFRESH, every_run, "Load the dates asked for, or all that changed, and bring the results up to date."),
            job(MODELS, set(every_run) - {"logs"}, "Bring the results up to date from the logs that are loaded."),
            job(ASSIGN, ["assignments", "drawn_prices", "warehouse"], "Load decisions, or draw one on request."),
            assets.bandits_job(site, executor),
        ],
        schedules=automation.schedules_of(site),
        sensors=automation.sensors_of(site),
        resources={site.resource_key: site.resource()},
    )


def executor_of(site: Site) -> dg.ExecutorDefinition:
    """In one process, a run holds the lock from its first step to its last, and spares each step a start-up."""
    operations = site.settings.operations
    return cluster.executor(site.project, operations) if operations.executor == "celery" else dg.in_process_executor
