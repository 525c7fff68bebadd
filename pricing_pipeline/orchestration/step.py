"""What every step does around its own work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from pricing_pipeline.core.errors import OUT_OF_MEMORY, PricingError, counted, explain_os_error
from pricing_pipeline.orchestration.metadata import PREVIEW_ROWS, table_value
from pricing_pipeline.orchestration.session import Session
from pricing_pipeline.stages.stage import Figures


@contextmanager
def plain_failures() -> Iterator[None]:
    """Turns a user's error into a failure that reads plainly."""
    try:
        yield
    except PricingError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    except MemoryError:
        raise dg.Failure(OUT_OF_MEMORY) from None
    except OSError as error:
        raise dg.Failure(explain_os_error(error)) from None


@contextmanager
def step(session: Session, name: str, needs: Sequence[str] = ()) -> Iterator[None]:
    """Shows progress, and refuses stale inputs."""
    session.progress.started(name)
    with plain_failures():
        # Dagster stops only the run in which a check failed. This holds in every other run too.
        for upstream in needs:
            if not session.is_current(upstream):
                raise PricingError(
                    f"{name} needs {upstream}, which has failed or has not run since the files, settings or "
                    "code changed. Materialize it first."
                )
        yield


def require_same_graph(session: Session, *, is_segmented: bool) -> None:
    if is_segmented != bool(session.settings.model.segment_by):
        raise PricingError("segment_by has changed since the assets were defined. Reload the code location.")


def result(
    session: Session, name: str, table: str, figures: Figures | None = None, outcome: str = ""
) -> dg.MaterializeResult[None]:
    rows = session.store.count(table)
    session.progress.finished(name, outcome or counted(rows, "row"))
    preview = table_value(session.store.frame(f"FROM {table} LIMIT {PREVIEW_ROWS}"))
    metadata = {"dagster/row_count": rows, "preview": preview, **(figures or {})}
    return dg.MaterializeResult(asset_key=name, metadata=metadata)
