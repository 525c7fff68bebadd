"""A run as the terminal shows it."""

from typing import Self

from rich.console import Console
from rich.text import Text

from pricing_pipeline.errors import printable
from pricing_pipeline.orchestration.commands import Summary
from pricing_pipeline.orchestration.session import Progress
from pricing_pipeline.project import Project


class Terminal(Progress):
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._spinner = self._console.status("starting")

    def __enter__(self) -> Self:
        self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()

    def started(self, step: str) -> None:
        self._spinner.update(Text(printable(step)))

    def finished(self, step: str, outcome: str) -> None:
        self._console.print(Text.assemble(f"  {step:<19}", (printable(outcome), "dim")))

    def show(self, summary: Summary, project: Project) -> None:
        verdict, findings = summary.verdict, summary.findings
        failed = findings[findings["severity"] != "info"]
        if len(failed):
            self._console.print()
        for (name, severity), group in failed.groupby(["check_name", "severity"], sort=False):
            shown = group["message"].head(3 if name == "identification" else 1)
            more = f" (and {len(group) - len(shown)} more)" if len(group) > len(shown) else ""
            label = (f"{severity} {name}: ", "red" if severity == "error" else "yellow")
            self._console.print(Text.assemble(label, printable("\n  ".join(shown)), more))
        self._console.print()
        self._console.print(printable(verdict["headline"]), style="bold")
        for line in (
            *verdict[["estimate"]].dropna(),
            verdict["gain"],
            verdict["evidence"],
            f"Next: {verdict['next_step']}",
        ):
            self._console.print(printable(line))
        self._console.print()
        if project.plan_export.exists():
            self._console.print(f"Plan:   {project.plan_export.resolve()}")
        self._console.print(f"Report: {project.report.resolve()}")
