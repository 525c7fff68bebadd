"""The user's candidates, from settings to policies."""

import json
import pkgutil
import runpy
from typing import Any

from pricing_pipeline.core.errors import InputError
from pricing_pipeline.core.policies.adapters import Custom
from pricing_pipeline.core.policies.preset import ByCategory, Constant, PriceList, RandomMix
from pricing_pipeline.core.policies.protocol import Policy
from pricing_pipeline.loading.files import digest_of
from pricing_pipeline.loading.price_list import read_price_list
from pricing_pipeline.project import Project
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.settings.policies import Candidate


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
    digests = {name: digest_of(project.folder / name) for name in settings.files}
    return json.dumps(settings.for_results | {"files": digests})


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
