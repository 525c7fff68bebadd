"""Commands and their arguments. Each imports its work when called, so that --help is instant."""

import gc
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from pricing_pipeline.core.errors import PricingError, explain, printable
from pricing_pipeline.project import DEFAULT_FOLDER, HOST, Project

_FOLDER = click.Path(file_okay=False, path_type=Path)
_DATE = click.DateTime(["%Y-%m-%d"])


def _percent(text: str) -> float:
    """A bare 0.05 could be meant as a share, and 1.05 as a multiple of the price."""
    if not re.fullmatch(r"[-+]?\d+(\.\d+)?%|[-+]?\d+", text.strip()) or float(text.strip(" %")) <= -100:
        raise ValueError(f"write '{text}' as a percentage above -100%, such as 5% or -2.5%")
    return float(text.strip(" %")) / 100


class _PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (PricingError, MemoryError, OSError) as error:
            raise click.ClickException(printable(str(explain(error)))) from None


@click.group("pricing", cls=_PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pricing-pipeline")
def main() -> None:
    """What another pricing policy would earn, and how far to trust that."""


@main.command()
@click.argument("folder", metavar="[DIR]", type=_FOLDER, default=DEFAULT_FOLDER)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Which shop to write into a new folder.")
def demo(folder: Path, seed: int) -> None:
    """Write the demo shop (by default to data/demo) and run it."""
    from pricing_pipeline.demo import write_demo

    is_new = write_demo(Project(folder), seed)
    click.echo(f"Wrote the demo shop to {folder}." if is_new else f"Using the demo shop already in {folder}.")
    _run(Project(folder))


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
def init(folder: Path) -> None:
    """Start a project folder, with a column mapping for any files already in it."""
    from pricing_pipeline.cli.new_project import start_project

    for line in start_project(Project(folder)):
        click.echo(printable(line))


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--from", "first", type=_DATE, metavar="DATE", help="The first date to backfill, as YYYY-MM-DD.")
@click.option("--to", "last", type=_DATE, metavar="DATE", help="The last date to backfill.")
def run(folder: Path, first: datetime | None, last: datetime | None) -> None:
    """Load what is new or changed, or backfill a range; then bring the results up to date."""
    if (first is None) != (last is None):
        raise click.UsageError("Give --from and --to together.")
    if first and last and first > last:
        raise click.UsageError("--from is after --to.")
    _run(Project(folder), backfill=(first.date(), last.date()) if first and last else None)


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--date", "day", type=_DATE, metavar="DATE", required=True, help="The hold's first day, as YYYY-MM-DD.")
def assign(folder: Path, day: datetime) -> None:
    """Draw and record the prices of the hold period that starts on DATE."""
    project = Project(folder)
    _run(project, then=("assign", {"draw_for": day.date()}))
    click.echo(f"Prices: {project.decision(day.date()).resolve()}")


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
def adopt(folder: Path) -> None:
    """Run, then write the proposed experiment's settings into pricing.toml. It can be repeated."""
    from pricing_pipeline.settings import file

    project = Project(folder)
    _run(project, is_quiet=True)
    click.echo(f"{'Wrote into' if file.adopt(project) else 'Already in'} {project.settings}:\n")
    click.echo(project.proposal.read_text())
    click.echo(f"Before each hold: pricing assign {folder} --date DATE")


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--date", "day", type=_DATE, metavar="DATE", required=True, help="Its first day, as YYYY-MM-DD.")
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.25,
    show_default=True,
    help="The share of categories or stores that stays at today's prices.",
)
@click.option("--alternate", is_flag=True, help="For a shop with few of those: take turns by period instead.")
@click.option("--end", is_flag=True, help="End the open rollout, so that sales from DATE on do not count.")
def rollout(folder: Path, day: datetime, holdout: float, alternate: bool, end: bool) -> None:
    """Record the plan's prices from DATE, with a drawn holdout left at today's. Every later run reads it."""
    project = Project(folder)
    _run(project, rollout={"day": day.date(), "holdout": holdout, "alternate": alternate, "end": end})
    if not end:
        click.echo(f"Prices: {project.rollout(day.date()).resolve()}")


@main.command("what-if")
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--change", type=_percent, metavar="PERCENT", help="Move today's prices by this, such as 5% or -10%.")
@click.option("--product", "products", multiple=True, metavar="ID", help="Only for this product. Repeat for more.")
@click.option("--category", "categories", multiple=True, metavar="NAME", help="Only for this category.")
@click.option("--store", "stores", multiple=True, metavar="ID", help="Only in this store.")
@click.option("--for-days", type=click.IntRange(1), metavar="N", help="As a promotion: go back after so many days.")
@click.option(
    "--price-list", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="product_id and price."
)
@click.option("--cost", type=_percent, metavar="PERCENT", help="Move the same products' costs by this.")
@click.option("--days", type=click.IntRange(1, 1100), help="The horizon; by default the plan's.")
def what_if(
    folder: Path,
    change: float | None,
    for_days: int | None,
    price_list: Path | None,
    cost: float | None,
    days: int | None,
    **named: Any,
) -> None:
    """Value a change against today's prices, on the last run's fit. It changes nothing."""
    if change is None and cost is None and not price_list:
        raise click.UsageError("Give --change, --price-list or --cost.")
    if price_list and (change is not None or for_days or any(named.values())):
        raise click.UsageError("A price list names its own products and prices. Give it with --cost and --days only.")
    from pricing_pipeline.cli.what_if import answer

    project = Project(folder)
    project.require()
    for line in answer(project, price_list or {"share": change or 0.0, "days": for_days, **named}, days, cost or 0.0):
        click.echo(printable(line))


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
def bandits(folder: Path) -> None:
    """Simulate a year of each way of drawing prices, and add that to the report."""
    _run(Project(folder), then=("bandits", {}))


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
def forget(folder: Path, files: tuple[str, ...]) -> None:
    """Delete the stored rows of archived files, named by their old paths under raw/; then run.

    With @ after it, a name stands for the rows that are kept from that file's older versions.
    """
    _run(Project(folder), forget=files)


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.argument("products", metavar="[PRODUCT]...", nargs=-1)
@click.option("--from", "since", type=_DATE, metavar="DATE", help="The first date that they held; by default, always.")
def restate(folder: Path, products: tuple[str, ...], since: datetime | None) -> None:
    """Apply today's list prices and costs to the past too, for these products or for all; then run."""
    _run(Project(folder), restate=(products, since and since.date()))


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--date", "day", type=_DATE, metavar="DATE", required=True, help="The hold's first day, as YYYY-MM-DD.")
def withdraw(folder: Path, day: datetime) -> None:
    """Withdraw the prices drawn for a hold that has not begun. They stay on record as withdrawn."""
    _run(Project(folder), withdraw=day.date())


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def ui(folder: Path, port: int) -> None:
    """Start the Dagster UI and daemon on this machine's loopback address."""
    from pricing_pipeline.cli.terminal import Terminal
    from pricing_pipeline.defs.ui import serve

    click.echo(f"Starting the UI at http://{HOST}:{port}. Stop it with Ctrl-C.")
    with Terminal(has_spinner=False):
        serve(Project(folder), port)


@main.command()
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--warehouse", is_flag=True, help="Also take the steps that open DuckDB. Give this to one worker.")
@click.option("--concurrency", type=click.IntRange(1), default=1, show_default=True, help="Steps at once.")
def worker(folder: Path, warehouse: bool, concurrency: int) -> None:
    """Take steps from the Celery broker that PRICING_BROKER_URL names."""
    from pricing_pipeline.defs.cluster import serve_steps

    serve_steps(Project(folder), concurrency, with_warehouse=warehouse)


@contextmanager
def _uncollected() -> Iterator[None]:
    """What imports make lasts as long as the process, and searching it for garbage takes a tenth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(
    project: Project, then: tuple[str, dict[str, Any]] | None = None, *, is_quiet: bool = False, **request: Any
) -> None:
    """Launches the job refresh, unless it has nothing to do; and then any other job, with its own request."""
    from pricing_pipeline import last_run, progress
    from pricing_pipeline.cli.terminal import Terminal
    from pricing_pipeline.lock import COMMAND_LOCK, locked

    project.require()
    request = {name: value for name, value in request.items() if value}
    with Terminal() as terminal, locked(project, COMMAND_LOCK):
        jobs = [("refresh", request)] if request or not last_run.is_up_to_date(project) else []
        if not jobs:
            progress.say("up to date", "no file or setting has changed")
        for job, asked in [*jobs, then] if then else jobs:
            progress.working_on("starting Dagster")
            with _uncollected():
                from pricing_pipeline.defs.launch import launch
            launch(project, job, asked)
        note = last_run.read(project)
    if not is_quiet:
        terminal.show(note, project)
