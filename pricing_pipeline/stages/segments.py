"""Model a shop in segments: split its logs, model each part, and load the results together."""

from datetime import date
from functools import partial

from pricing_pipeline.core.contracts.findings import FINDINGS
from pricing_pipeline.core.contracts.segments import SEGMENTS
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.core.policies.preset import require_known_names
from pricing_pipeline.project import Project
from pricing_pipeline.report.page import render_segment
from pricing_pipeline.report.segments import segment_row
from pricing_pipeline.report.verdict import verdict_of
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.stages import segment_files as files
from pricing_pipeline.stages.analysis import Analysis
from pricing_pipeline.stages.audit import checked_logs
from pricing_pipeline.stages.candidates import candidates_of, instructions_of
from pricing_pipeline.stages.experiments import bandit_study
from pricing_pipeline.stages.models import demand_parameters
from pricing_pipeline.stages.order import MODEL_STAGES
from pricing_pipeline.stages.reporting import read_results
from pricing_pipeline.stages.stage import Figures
from pricing_pipeline.version import code_version
from pricing_pipeline.warehouse import segments as stored
from pricing_pipeline.warehouse.access import scratch_store
from pricing_pipeline.warehouse.roll_up import partial_weeks
from pricing_pipeline.warehouse.store import Store

_STAGES = (checked_logs, *MODEL_STAGES)
_RESULTS = [SEGMENTS, FINDINGS, *(schema for stage in _STAGES for schema in stage.schemas)]


def split(project: Project, store: Store, settings: Settings) -> list[str]:
    """Writes the input of each segment that has no output yet, and returns every segment's key."""
    _require_known_names(project, store, settings)
    weeks = list(map(str, partial_weeks(store, settings.input)))
    shared = weeks, project.title, instructions_of(project, settings), code_version()
    cut = stored.cut_categories(store)
    tasks = [
        files.Task(each.name, each.checksum, each.days_behind, cut.get(each.name, []), *shared)
        for each in stored.list_segments(store)
    ]
    new = [task for task in tasks if not files.output_folder(project, task.key).exists()]
    with files.scratch_folder(project) as scratch:
        stored.export_inputs(store, {task.segment: task.key for task in new}, scratch)
        for task in new:
            with files.creating(project, files.input_folder(project, task.key)) as draft:
                task.write(draft)
                for part in scratch.glob(f"*/*={task.key}"):
                    part.rename(draft / part.parent.name)
    files.note_current(store, tasks)
    return [task.key for task in tasks]


def model_segment(project: Project, key: str) -> tuple[str, bool]:
    """The segment's name, and whether it had to be modelled. Needs neither the project's lock nor its database."""
    source, target = files.input_folder(project, key), files.output_folder(project, key)
    if target.exists():
        return files.Task.read(target).segment, False
    task, settings = files.Task.read(source), load_settings(project.settings)
    if (task.instructions, task.code_version) != (instructions_of(project, settings), code_version()):
        raise PricingError(
            f"The step for {task.segment} has other settings or code than the run that started it. Give every worker "
            "the same release, and run again."
        )
    with scratch_store() as store, files.creating(project, target) as draft:
        stored.import_inputs(store, source, settings.model.controls)
        analysis = Analysis(
            project,
            settings.within(product for (product,) in store.rows("SELECT DISTINCT product_id FROM logs")),
            store,
            partial(stored.read_inputs, store, settings.model.controls),
            list(map(date.fromisoformat, task.partial_weeks)),
            task.days_behind,
            task.cut_categories,
        )
        for stage in _STAGES:
            stage.run(analysis)
        results = read_results(project, store, settings, f"Code {task.code_version}", segment=task.segment)
        verdict, page = verdict_of(results), files.page_of(project, task.segment).relative_to(project.folder)
        (draft / "report.html").write_bytes(render_segment(results, verdict).encode())
        store.replace(SEGMENTS, segment_row(results, verdict).assign(page=page.as_posix()))
        stored.export_results(store, _RESULTS, task.segment, draft)
        task.write(draft)
    return task.segment, True


def load(project: Project, store: Store) -> None:
    """Call in a transaction."""
    outputs = files.current_outputs(project, store)
    for segment, folder in outputs.items():
        if not folder.exists():
            raise PricingError(f"The segment {segment} has not been modelled yet. Run again.")
    stored.load_results(store, _RESULTS, list(outputs.values()))
    files.keep_only(project, outputs.values())


def study_bandits(project: Project, store: Store, settings: Settings) -> Figures:
    """In the largest segment."""
    segment = stored.list_segments(store)[0].name
    inputs = partial(stored.read_inputs, store, settings.model.controls, segment)
    with scratch_store() as scratch:
        analysis = Analysis(project, settings, scratch, inputs, partial_weeks(store, settings.input))
        for stage in (checked_logs, demand_parameters, bandit_study):
            figures, _ = stage.run(analysis)
        (schema,) = bandit_study.schemas
        store.replace(stored.with_segment(schema), scratch.read(schema).assign(segment=segment))
    return figures


def _require_known_names(project: Project, store: Store, settings: Settings) -> None:
    """Only the whole catalogue can tell a misspelt name from one that is in another segment."""
    catalogue = store.frame(
        "SELECT DISTINCT product_id, category FROM segment_series LEFT JOIN products USING (product_id)"
    )
    settings.rules.rules().require_known(catalogue["product_id"])
    for candidate in candidates_of(project, settings):
        require_known_names(candidate, catalogue)
