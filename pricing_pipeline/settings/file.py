"""pricing.toml: read it, or say which line of it to change; and the commented one that a project starts with."""

import shutil
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import tomlkit
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pricing_pipeline.core.contracts.inputs import JOINED_BY
from pricing_pipeline.core.errors import InputError, did_you_mean
from pricing_pipeline.project import Project, replacing
from pricing_pipeline.settings.model import PastTest, Settings, SourceSettings
from pricing_pipeline.settings.policies import Candidate, PromotionSettings

_SECTIONS: dict[str, list[str]] = {
    name: list(field.annotation.model_fields)
    for name, field in Settings.model_fields.items()
    if isinstance(field.default, BaseModel) and field.annotation
} | {
    "candidates": list(Candidate.model_fields),
    "tests": list(PastTest.model_fields),
    "sources": list(SourceSettings.model_fields),
}


def load_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path.name} is not valid TOML: {error}. Write each setting once, as name = "text" in straight '
            "quotes, name = 0.9 or name = true."
        ) from None
    except ValidationError as error:
        raise InputError("\n".join(f"{path.name}: {_explain(fault)}" for fault in error.errors())) from None


def adopt(project: Project) -> bool:
    """Writes the proposed experiment's settings into pricing.toml, and keeps all else. False if they were there."""
    if not project.proposal.exists():
        raise InputError("No experiment is proposed. The report says why.")
    path = project.settings.resolve()
    before = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    document = tomlkit.parse(before)
    document.setdefault("experiment", tomlkit.table()).update(tomllib.loads(project.proposal.read_text())["experiment"])
    if is_new := document.unwrap() != tomllib.loads(before):
        with replacing(path) as draft:
            if path.exists():
                shutil.copy(path, draft)  # for its permissions: it may hold a webhook's address
            draft.write_text(tomlkit.dumps(document), encoding="utf-8")
            load_settings(draft)
    return is_new


def _explain(fault: ErrorDetails) -> str:
    *section, name = [part for part in fault["loc"] if isinstance(part, str)] or [""]
    place = f"[{'.'.join(section)}] {name}" if section else name
    if fault["type"] == "extra_forbidden":
        home = next((title for title, names in _SECTIONS.items() if name in names), None)
        options = (
            _SECTIONS.get(section[-1], list(PromotionSettings.model_fields)) if section else list(Settings.model_fields)
        )
        advice = f" It belongs under [{home}]." if home else did_you_mean(name, options)
        return f"{place} is not a setting." + (advice or f" There are: {', '.join(options)}.")
    if fault["type"] == "value_error":
        return f"{place}{': ' if place else ''}{fault['msg'].removeprefix('Value error, ')}"
    rule = fault["msg"].replace("tuple", "list").replace("Input should", "should")
    return f"{place} {rule}" + (
        "." if name == "webhook_url" or "sources" in fault["loc"] else f", not {fault['input']!r}."
    )


def settings_template(sections: Mapping[str, Mapping[str, object]] | None = None) -> str:
    """With these settings at the top of their sections."""
    lines = []
    for line in files(__package__).joinpath("template.toml").read_text(encoding="utf-8").splitlines(keepends=True):
        lines += [line, *(as_toml(each) for name, each in (sections or {}).items() if line.startswith(f"[{name}]"))]
    return "".join(lines)


def as_toml(settings: Mapping[str, object]) -> str:
    parts = {
        name: each.split(JOINED_BY) for name, each in settings.items() if isinstance(each, str) and JOINED_BY in each
    }
    return tomlkit.dumps({**settings, **parts})
