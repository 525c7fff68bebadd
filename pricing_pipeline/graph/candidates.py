"""The user's candidates, from settings and files to policies."""

import json
import pkgutil
import runpy
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pandera.pandas as pa

from pricing_pipeline.core.contracts.inputs import LOGS
from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.core.policies.preset import ByCategory, Constant, PriceList, RandomMix
from pricing_pipeline.core.policies.protocol import Custom, Policy
from pricing_pipeline.loading.files import digest_of, format_of
from pricing_pipeline.loading.formats import FORMATS, open_tables
from pricing_pipeline.loading.layout import match_columns, missing_columns
from pricing_pipeline.loading.rows import typed_rows
from pricing_pipeline.loading.survey import Survey
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.settings.policies import Candidate

_SCHEMA = pa.DataFrameSchema({name: LOGS.columns[name] for name in ("product_id", "price")})


def candidates_of(project: Project, settings: Settings) -> list[Policy]:
    """All but those that name one of the pipeline's own policies."""
    policies = [_policy(each, project, settings) for each in settings.candidates if not each.policy]
    names = [policy.name for policy in policies]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"pricing.toml: two candidates are named '{name}'. Give each its own name.")
    return policies


def instructions_of(project: Project, settings: Settings) -> str:
    """The settings that decide the results, and the digest of each candidate's file."""
    digests = {name: digest_of(path) for name, path in files_of(project, settings).items()}
    return json.dumps(settings.for_results | {"files": digests})


def files_of(project: Project, settings: Settings) -> dict[str, Path]:
    """Those that the candidates name, and the modules that they name."""
    files = {each.file: project.folder / each.file for each in settings.candidates if each.file}
    for module in (each.python.partition(":")[0] for each in settings.candidates if each.python and not each.file):
        with suppress(ImportError, ValueError):  # loading the candidate says what is wrong
            if (spec := find_spec(module)) and spec.has_location:
                files[module] = Path(str(spec.origin))
    return files


def _policy(candidate: Candidate, project: Project, settings: Settings) -> Policy:
    name = candidate.name or ""
    if candidate.multiplier is not None:
        constant = Constant(candidate.multiplier)
        return Custom(constant, name) if name else constant
    if candidate.categories is not None:
        return ByCategory(candidate.categories, name)
    if candidate.price_list is not None:
        return PriceList(read_price_list(project.folder, candidate.price_list, settings), name)
    if candidate.promotions is not None:
        return candidate.promotions.policy(name)
    if candidate.mix is not None:
        return RandomMix(candidate.mix, candidate.hold_days, name)
    return Custom(_load(candidate, project), name)


def _load(candidate: Candidate, project: Project) -> Any:
    """A function or an object; a class is called with no arguments."""
    target = str(candidate.python)
    try:
        if candidate.file:
            found = runpy.run_path(str(project.folder / candidate.file))[target.rpartition(":")[2]]
        else:
            found = pkgutil.resolve_name(target)
        return found() if isinstance(found, type) else found
    except Exception as error:
        raise InputError(f'pricing.toml: python = "{target}" could not be loaded: {error!r}') from None


def read_price_list(folder: Path, name: str, settings: Settings) -> dict[str, float]:
    """Any bad line is an error: without it, the list would be another policy."""
    if format_of(name) not in FORMATS:
        raise InputError(f"The price list {name} must be one of {some_of(FORMATS, 10)}.")
    with open_tables(folder, name, [*_SCHEMA.columns, *settings.columns.values()], settings.input) as (grids, *_):
        grid = next(grids)
        found = match_columns(grid, _SCHEMA.columns, {}) | match_columns(grid, _SCHEMA.columns, settings.columns)
        if missing := [column for column in _SCHEMA.columns if column not in found]:
            raise missing_columns(grid, missing, found, settings.columns)
        survey = Survey(grid, found, _SCHEMA, settings.input, None)
        survey.read(chain([grid], grids))
    lines, values = (pd.concat(blocks, ignore_index=True) for blocks in zip(*typed_rows(survey), strict=True))
    values = values[~lines["is_header"]].drop_duplicates()
    problem = (
        lines["problem"].reindex(values.index).mask(values["product_id"].duplicated(), "The product has two prices.")
    )
    if (first := problem.first_valid_index()) is not None:
        raise InputError(f"{grid.label}, line {lines['line'][first]}: {problem[first]} Correct or remove the line.")
    return dict(zip(values["product_id"], values["price"], strict=True))
