"""A run as the terminal shows it."""

import logging
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.text import Text

from pricing_pipeline import progress
from pricing_pipeline.core.errors import printable
from pricing_pipeline.last_run import Note
from pricing_pipeline.project import PRICES_TO, Project


class Terminal(logging.Handler):
    def __init__(self, *, has_spinner: bool = True) -> None:
        super().__init__()
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._spinner, self._has_spinner = self._console.status("starting"), has_spinner

    def __enter__(self) -> Self:
        progress.LOGGER.addHandler(self)
        if self._has_spinner:
            self._spinner.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._spinner.stop()
        progress.LOGGER.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if topic := getattr(record, "topic", None):
            self._console.print(Text.assemble(f"  {topic:<21}", (message, "dim")))
        else:
            self._spinner.update(Text(message))

    def show(self, note: Note, project: Project) -> None:
        verdict = note.verdict
        if note.failed_checks:
            self._console.print()
        for name, severity, shown, count in note.failed_checks:
            more = f" (and {count - len(shown)} more)" if count > len(shown) else ""
            label = (f"{severity} {name}: ", "red" if severity == "error" else "yellow")
            self._console.print(Text.assemble(label, printable("\n  ".join(shown)), more))
        self._console.print()
        self._console.print(printable(str(verdict["headline"])), style="bold")
        labelled = f"How sure: {verdict['evidence']}", f"Next: {verdict['next_step']}"
        for line in filter(None, (verdict["gain"], verdict["estimate"], *labelled, verdict["dates"])):
            self._console.print(printable(line))
        self._console.print()
        files = {project.plan_export: "Plan:  "} | {project.prices_to(each): "Prices:" for each in PRICES_TO}
        for path in filter(Path.exists, files):
            self._console.print(f"{files[path]} {path.resolve()}")
        self._console.print(f"Report: {project.report.resolve()}")
