"""One run's hold on a project: its lock, settings and store, and what its steps have loaded so far."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_pipeline.checks.audit import Audit, audit
from pricing_pipeline.checks.proxy import pending_rows
from pricing_pipeline.contracts.demand import FIT_TABLES
from pricing_pipeline.contracts.gate import HELD_OUT_ROWS
from pricing_pipeline.contracts.inputs import PRODUCTS, logs_schema
from pricing_pipeline.demand.result import DemandFit
from pricing_pipeline.errors import InputError, NotIdentifiedError
from pricing_pipeline.ingest.files import digest_of
from pricing_pipeline.market.panel import Panel, build_panel
from pricing_pipeline.orchestration.candidates import candidates_of
from pricing_pipeline.policies.protocol import Policy
from pricing_pipeline.project import Project
from pricing_pipeline.settings.load import load_settings
from pricing_pipeline.settings.model import Settings
from pricing_pipeline.studies.lineup import Lineup
from pricing_pipeline.studies.scope import scope_of
from pricing_pipeline.warehouse.access import locked, open_store
from pricing_pipeline.warehouse.provenance import fingerprint
from pricing_pipeline.warehouse.roll_up import partial_weeks
from pricing_pipeline.warehouse.staging import waiting_dates
from pricing_pipeline.warehouse.store import Store


class Progress:
    """Hears what a run is doing. This one says nothing."""

    def started(self, step: str) -> None: ...

    def finished(self, step: str, outcome: str) -> None: ...


@dataclass
class Session:
    project: Project
    store: Store
    progress: Progress = field(default_factory=Progress)

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.project.settings)

    @cached_property
    def instructions(self) -> str:
        """The settings, and the digest of each file that they name."""
        files = [each.file for each in self.settings.candidates if each.file]
        digests = {name: digest_of(self.project.folder / name) for name in files}
        return json.dumps(self.settings.for_results | {"files": digests})

    def is_current(self, asset: str) -> bool:
        """Whether the asset was last built from today's files, settings and code."""
        return self.store.recall(f"built:{asset}") == fingerprint(self.store, self.instructions)

    def has_nothing_to_do(self) -> bool:
        snapshot = self.project.snapshot
        is_whole = snapshot.exists() and self.store.recall("snapshot_bytes") == str(snapshot.stat().st_size)
        is_published = is_whole and self.project.report.exists()
        return is_published and self.is_current("warehouse") and not waiting_dates(self.store)

    def mark(self, asset: str, *, built: bool = True) -> None:
        self.store.remember(f"built:{asset}", fingerprint(self.store, self.instructions) if built else None)

    @cached_property
    def unchecked_panel(self) -> Panel:
        controls = self.settings.model.controls
        return build_panel(self.store.read(logs_schema(controls)), self.store.read(PRODUCTS), controls)

    @cached_property
    def audit(self) -> Audit:
        settings = self.settings
        panel = self.unchecked_panel
        partial = panel.calendar.period_of(np.array(partial_weeks(self.store, settings.input), "datetime64[D]"))
        return audit(
            replace(
                panel,
                trusted=~np.isin(panel.period, partial) & ~pending_rows(panel, settings.experiment.reward_delay_days),
            ),
            settings.model.options,
            settings.ladder,
            settings.checks.accept_dates,
        )

    @cached_property
    def panel(self) -> Panel:
        """The logs as the gate passed them."""
        panel, held_out = self.unchecked_panel, self.store.read(HELD_OUT_ROWS)
        series = held_out.merge(panel.catalogue.reset_index(), on=["product_id", "store_id"])
        keys = panel.calendar.period_of(series["date"].to_numpy()) * panel.n_series + series["index"].to_numpy()
        return replace(panel, trusted=~np.isin(panel.period * panel.n_series + panel.series, keys))

    @cached_property
    def fit(self) -> DemandFit | None:
        tables: dict[str, pd.DataFrame] = {str(schema.name): self.store.read(schema) for schema in FIT_TABLES}
        return DemandFit.from_tables(tables) if len(tables["demand_model"]) else None

    def require_fit(self) -> DemandFit:
        if self.fit is None:
            raise NotIdentifiedError("The logs give no price effect; see the identification check.")
        return self.fit

    @cached_property
    def candidates(self) -> list[Policy]:
        return candidates_of(self.project, self.settings, self.panel)

    @cached_property
    def lineup(self) -> Lineup:
        """Raises NotIdentifiedError, with the reason, where there is nothing to simulate."""
        fit, simulator = self.require_fit(), self.settings.simulator
        calendar = simulator.rule.policy("rule") if simulator.rule else None
        scope = scope_of(fit, self.settings.plan_options)
        return Lineup(self.panel, fit, scope, calendar, self.candidates, simulator.q_learning)


@contextmanager
def open_session(project: Project, on_wait: Callable[[], object] | None) -> Iterator[Session]:
    if not project.raw.is_dir() and not project.private.is_dir() and not project.snapshot.exists():
        raise InputError(
            f"{project.folder} is not a project: it has no raw/ folder. Start one with `pricing init`, or "
            "try `pricing demo`."
        )
    if re.search(r"\?|%[0-9a-fA-F]{2}", str(project.folder.resolve())):
        raise InputError(f"{project.folder.resolve()} has ? or % in its path, which the databases misread. Rename it.")
    with locked(project, on_wait), open_store(project) as store:
        yield Session(project, store)
