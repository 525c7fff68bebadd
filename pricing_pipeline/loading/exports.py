"""The systems that shops export from, and the usual names of columns, as exports.toml lists them."""

import tomllib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from importlib.resources import files

from pricing_pipeline.core.contracts.inputs import JOINED_BY
from pricing_pipeline.core.contracts.tables import name_key

_KNOWN = tomllib.loads(files(__package__).joinpath("exports.toml").read_text(encoding="utf-8"))
STATUSES: dict[str, str] = _KNOWN["statuses"]


@dataclass(frozen=True)
class System:
    name: str
    known_by: list[str]
    columns: dict[str, list[str]]
    roll_up: str | None = None
    unless: dict[str, str] = field(default_factory=dict)

    def mapping(self, header: Collection[str]) -> dict[str, str]:
        spelt = {name_key(name): name.strip() for name in header}
        found = {
            ours: [
                JOINED_BY.join(spelt[key] for key in map(name_key, each.split(JOINED_BY)) if key in spelt)
                for each in theirs
            ]
            for ours, theirs in self.columns.items()
            if ours not in self.unless or name_key(self.unless[ours]) not in spelt
        }
        return {ours: next(filter(None, theirs)) for ours, theirs in found.items() if any(theirs)}


SYSTEMS = [System(**each) for each in _KNOWN["systems"]]


def system_of(header: Collection[str]) -> System | None:
    keys = set(map(name_key, header))
    return next((each for each in SYSTEMS if keys.issuperset(map(name_key, each.known_by))), None)


def usual_names(ours: str) -> list[str]:
    return [ours, *_KNOWN["usual_names"].get(ours, "").split()]


def propose_columns(header: Collection[str], wanted: Iterable[str]) -> dict[str, str]:
    """Our name for each of the header's columns that has a usual name, bare or with a unit in brackets."""
    free = {name_key(name.split("(")[0].split("[")[0]): name for name in reversed(list(header))}
    proposed = {}
    for ours in wanted:
        if key := next((key for key in map(name_key, usual_names(ours)) if key in free), None):
            proposed[ours] = free.pop(key)
    return proposed
