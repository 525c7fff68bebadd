"""A run as the terminal shows it."""

from typing import Self

from rich.console import Console
from rich.text import Text

from pricing_pipeline.core.errors import printable
from pricing_pipeline.orchestration.progress import Progress, Summary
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
        verdict = summary.verdict
        if summary.failed_checks:
            self._console.print()
        for name, severity, shown, count in summary.failed_checks:
            more = f" (and {count - len(shown)} more)" if count > len(shown) else ""
            label = (f"{severity} {name}: ", "red" if severity == "error" else "yellow")
            self._console.print(Text.assemble(label, printable("\n  ".join(shown)), more))
        self._console.print()
        self._console.print(printable(str(verdict["headline"])), style="bold")
        for line in filter(
            None, (verdict["estimate"], verdict["gain"], verdict["evidence"], f"Next: {verdict['next_step']}")
        ):
            self._console.print(printable(line))
        self._console.print()
        if project.plan_export.exists():
            self._console.print(f"Plan:   {project.plan_export.resolve()}")
        self._console.print(f"Report: {project.report.resolve()}")
