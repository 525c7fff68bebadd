"""What the parts of one invocation share."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.speed import environments, inputs, measure
from pricing_pipeline.defs.launch import dagster_home
from pricing_pipeline.project import FOLDER_VARIABLE, Project


@dataclass
class Bench:
    work: Path  # kept between invocations
    scratch: Path
    seed: int
    old_python: str | None
    orange_juice: Path

    @cached_property
    def programs(self):
        return environments.installed(self.work)

    @cached_property
    def statsmodels(self):
        """The fit that whole runs are measured against."""
        return measure.call("ours.statsmodels", self.experiment(400))

    def experiment(self, products):
        """84 randomised days."""
        return self.frames(products=products, history_days=0)

    def frames(self, **recipe):
        folder = self.scratch / "-".join(f"{name}{value}" for name, value in recipe.items())
        return folder if folder.exists() else inputs.frames(folder, self.seed, **recipe)

    def project(self, name, *layout, **recipe):
        """With a year of logs."""
        folder = self.scratch / name
        return folder if folder.exists() else inputs.project(folder, self.seed, *layout, **recipe, **inputs.YEAR)

    def dagster(self, folder, *words, **options):
        Project(folder).private.mkdir(exist_ok=True)
        options |= {FOLDER_VARIABLE: str(folder), "DAGSTER_HOME": str(dagster_home(Project(folder)))}
        location = ["-m", "pricing_pipeline.defs.workspace"]
        return measure.command(self.programs / "dagster", *words, *location, **options)

    def pricing(self, *words, **options):
        return measure.command(self.programs / "pricing", *words, **options)
