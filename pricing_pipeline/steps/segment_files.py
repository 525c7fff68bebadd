"""Split the logs, so that a segment's steps need only its own rows, and no database."""

from contextlib import ExitStack

from pricing_pipeline.core.contracts.findings import findings_table
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.experiments.units import require_known_participants
from pricing_pipeline.core.policies.preset import require_known_names
from pricing_pipeline.graph.candidates import candidates_of
from pricing_pipeline.graph.segment_folder import ROWS, Segment, creating, make_current, scratch_folder
from pricing_pipeline.graph.session import Session
from pricing_pipeline.graph.step import Result, project_step
from pricing_pipeline.storage import splitting
from pricing_pipeline.storage.rejected_products import rejected_products
from pricing_pipeline.storage.roll_up import partial_weeks
from pricing_pipeline.version import code_version


@project_step(
    splitting.SEGMENT_SERIES,
    *splitting.SPLIT_TABLES,
    deps=["checked_logs"],
    group="checks",
    kinds=["parquet"],
    checks={"segment_names": "With segment_by, every series has a value in that column."},
    watches=lambda project: repr(sorted(path.parent.name for path in project.segment_files.glob(f"*/{ROWS}"))),
)
def segment_files(session: Session) -> Result:
    """Each segment's rows, as files that never change. A shop without segment_by is one segment."""
    project, store, settings = session.project, session.store, session.settings
    store.replace_findings(ROWS, findings_table(splitting.map_series(store, settings), ROWS))
    _require_known_names(session)
    shared = list(map(str, partial_weeks(store, settings.input))), project.title, session.instructions, code_version()
    cut, rejected = splitting.cut_categories(store), rejected_products(store)
    segments = [
        Segment(name, checksum, days_behind, cut.get(name, []), *shared, rejected)
        for name, checksum, days_behind in splitting.list_segments(store)
    ]
    make_current(project, store, segments)
    if new := [segment for segment in segments if not segment.folder(project, ROWS).exists()]:
        with scratch_folder(project) as scratch, ExitStack() as stack:
            drafts = {each.name: stack.enter_context(creating(project, each.folder(project, ROWS))) for each in new}
            splitting.export_rows(store, drafts, scratch)
            for segment in new:
                segment.write(drafts[segment.name])
    return Result(figures={"segments": len(segments)}, outcome=counted(len(segments), "segment"))


def _require_known_names(session: Session) -> None:
    """Only the whole catalogue can tell a misspelt name from one that is in another segment."""
    catalogue = session.store.frame(
        "SELECT product_id, store_id, category FROM segment_series LEFT JOIN products USING (product_id)"
    )
    session.settings.rules.rules().require_known(catalogue["product_id"])
    require_known_participants(catalogue, session.settings.experiment.options)
    for candidate in candidates_of(session.project, session.settings):
        require_known_names(candidate, catalogue)
