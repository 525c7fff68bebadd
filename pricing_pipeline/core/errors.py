"""Errors that a user can act on. Each message names the cause and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class PricingError(Exception):
    """Shown to the user as it is, with no traceback."""


class InputError(PricingError, ValueError):
    """A file, frame, setting or argument that cannot be used."""


class TotalsError(InputError):
    """The column that is read as a price holds each line's total."""


class BlockedError(InputError):
    """A blocking check has failed."""


class NotIdentifiedError(PricingError):
    """The logs cannot give a price effect."""


class RunFailedError(PricingError):
    """A step failed, and has told the webhook."""


def refuse_first(faults: dict[str, bool]) -> None:
    """From each message to whether it applies."""
    for message, applies in faults.items():
        if applies:
            raise InputError(f"{message}.")


def nearest(word: str, options: Iterable[str]) -> str | None:
    by_lower_case = {option.lower(): option for option in options}
    return next((by_lower_case[match] for match in get_close_matches(word.lower(), by_lower_case, 1, 0.5)), None)


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence naming the nearest option, with a leading space; empty if none is near."""
    return f" Did you mean '{match}'?" if (match := nearest(word, options)) else ""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(number: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("series") else "s")


def explain(error: Exception) -> str | None:
    """None for a fault in the pipeline itself."""
    if isinstance(error, MemoryError):
        return "Out of memory. To model the shop in smaller parts, set segment_by under [model], and run again."
    if isinstance(error, OSError):
        cause = f"{error.filename}: " * bool(error.filename) + str(error.strerror or error)
        return f"{cause}. Check the path, its permissions and the free disk space, and run again."
    return str(error) if isinstance(error, PricingError) else None


def printable(text: str) -> str:
    """Without the control characters by which a name in a file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
