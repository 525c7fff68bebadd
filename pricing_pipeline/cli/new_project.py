"""`pricing init`: a folder with raw/ and commented settings."""

from collections.abc import Iterator

from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.loading.files import format_of, list_files
from pricing_pipeline.loading.formats import FORMATS
from pricing_pipeline.loading.proposal import propose_mapping
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.template import settings_template


def start_project(project: Project) -> Iterator[str]:
    """Yields what to tell the user. Settings that exist are never changed, and no file is moved."""
    project.raw.mkdir(parents=True, exist_ok=True)
    settings = load_settings(project.settings)
    in_raw = [file.name for file in list_files(project.raw) if format_of(file.name) in FORMATS]
    beside = [] if in_raw else sorted(p.name for p in project.folder.iterdir() if format_of(p.name) in FORMATS)
    try:
        mapping = propose_mapping(project.raw if in_raw else project.folder, in_raw or beside, settings)
    except InputError as error:
        mapping = {}
        yield f"No column mapping is proposed. {error}"

    if project.settings.exists():
        yield f"Kept {project.settings} as it is."
    else:
        project.settings.write_text(settings_template(mapping), encoding="utf-8")
        yield f"Wrote {project.settings}."
    if proposed := {ours: theirs for ours, theirs in mapping.items() if ours not in settings.columns}:
        yield "Proposed under [columns], from the headers of your files. Check each:"
        yield from (f'  {ours} = "{theirs}"' for ours, theirs in proposed.items())
    if beside:
        yield f"Move {some_of(beside)} into {project.raw}."
    elif not in_raw:
        yield f"Put your logs, and a products file if you have one, in {project.raw}."
    yield f"Then: pricing run {project.folder}"
