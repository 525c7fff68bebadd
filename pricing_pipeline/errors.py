"""Errors that a user can act on. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class PricingError(Exception):
    """Shown to the user as it is, with no traceback."""


class InputError(PricingError, ValueError):
    """A file, frame, setting or argument that cannot be used."""


class NotIdentifiedError(PricingError):
    """The logs cannot give a price effect."""


def did_you_mean(word: str, options: Iterable[str]) -> str:
    """A sentence naming the nearest option, with a leading space; empty if none is near."""
    by_lower_case = {option.lower(): option for option in options}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(number: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{number:,} {noun}" + ("" if number == 1 or noun.endswith("series") else "s")
