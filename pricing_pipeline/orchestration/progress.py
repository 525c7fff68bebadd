"""What a run tells whoever started it."""

from dataclasses import dataclass

NOTHING_NEW = ("up to date", "no file or setting has changed")


class Progress:
    """Hears what a run is doing. This one says nothing."""

    def started(self, step: str) -> None: ...

    def finished(self, step: str, outcome: str) -> None: ...


@dataclass(frozen=True)
class Summary:
    verdict: dict[str, str | None]
    failed_checks: list[tuple[str, str, list[str], int]]  # name, severity, the first messages, and how many in all
