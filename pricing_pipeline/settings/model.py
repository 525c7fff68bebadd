"""Every setting, with its default and its limits."""

import codecs
import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from pydantic import Field, SecretStr, field_validator, model_validator

from pricing_pipeline.core.contracts.inputs import JOINED_BY, LINE_COLUMNS, LOGS, ORDER_ID, PRODUCTS, logs_schema
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.demand.options import ModelOptions
from pricing_pipeline.core.errors import did_you_mean
from pricing_pipeline.core.evaluation.simulator import LONGEST_HORIZON_DAYS
from pricing_pipeline.core.history.store_tests import Change
from pricing_pipeline.core.market.equation import Anchor
from pricing_pipeline.core.market.ladder import STANDARD_LADDER
from pricing_pipeline.core.market.shop import Measure
from pricing_pipeline.core.studies.scope import PlanOptions
from pricing_pipeline.settings.policies import (
    Candidate,
    DesignSettings,
    ExperimentSettings,
    Multiplier,
    Name,
    RuleSettings,
    Section,
    SimulatorSettings,
)

DAY_COLUMNS = ("day", "day_of_week")
_SEGMENT_COLUMNS = ("category", "store_id")


class InputSettings(Section):
    encoding: str | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1, pattern=r"^[\t -~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    start_date: date | None = None
    start_dates: dict[str, date] = {}
    first_day: int | None = None
    roll_up: Literal["orders", "visits"] | None = None
    overlap: Literal["add", "newest"] | None = None
    period: Literal["day", "week"] | None = None
    week_starts: Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"] = "mon"
    price_is_per_unit: bool = False
    one_unit_a_line: bool = False

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"'{name}' is no text encoding that Python knows, such as \"cp1250\"") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _period_needs_roll_up(self) -> Self:
        if self.period and not self.roll_up:
            raise ValueError("period applies only with roll_up; otherwise the dates show the period")
        if self.overlap == "newest" and not self.roll_up:
            raise ValueError('overlap = "newest" applies only with roll_up; otherwise a period has one row')
        return self


class SourceSettings(Section):
    name: Annotated[str, Field(pattern=r"^\w[\w -]*$", max_length=60)]
    url: SecretStr | None = None
    url_env: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    query: str | None = None
    first_date: date | None = None
    look_back_days: Annotated[int, Field(ge=0, le=10_000)] = 5

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError("give either url_env, the name of a variable that holds the URL, or url")
        if self.query and self.name != "products":
            if not all(re.search(rf":{name}\b", self.query) for name in ("start", "end")):
                raise ValueError("a query must take its dates as :start and :end, unless the source is named products")
            if not self.first_date:
                raise ValueError("a query needs first_date, the first day to fetch")
        return self


class CheckSettings(Section):
    max_rejected_share: Annotated[float, Field(ge=0, lt=1)] = 0.01
    accept_dates: tuple[date, ...] = ()


class ModelSettings(Section):
    controls: tuple[str, ...] = ()
    anchor: Anchor | None = None
    memory: Annotated[float, Field(ge=0, lt=1)] | None = None
    pooled: bool | None = None
    time_effects: bool | None = None
    segment_by: Annotated[str, Field(pattern=r"^[^\W_]", max_length=100)] | None = None

    @field_validator("controls")
    @classmethod
    def _have_free_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        logs_schema(names)
        return names

    @property
    def options(self) -> ModelOptions:
        return ModelOptions(**self.model_dump(exclude={"segment_by"}))


class PlanSettings(Section):
    ladder: Annotated[tuple[Multiplier, ...], Field(min_length=1, max_length=100)] = STANDARD_LADDER
    days: Annotated[int, Field(ge=1, le=LONGEST_HORIZON_DAYS)] = 180
    aim: Measure = "margin"
    allow_observational: bool = False
    within_evidence: bool = True

    @field_validator("ladder")
    @classmethod
    def _in_order(cls, rungs: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(rungs)))


class PastTest(Section):
    name: Annotated[str, Field(min_length=1, max_length=60)]
    start: date
    end: date | None = None
    stores: tuple[Name, ...] = ()
    products: tuple[Name, ...] = ()

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        self.change  # noqa: B018
        return self

    @property
    def change(self) -> Change:
        end = None if self.end is None else np.datetime64(self.end)
        return Change(self.name, np.datetime64(self.start), end, self.stores, self.products)


class ReportSettings(Section):
    currency: Annotated[str, Field(max_length=8)] = ""


class OperationSettings(Section):
    automate: bool = False
    run_at: Annotated[str, Field(pattern=r"^([01]?\d|2[0-3]):[0-5]\d$")] = "06:00"
    timezone: str = "UTC"
    webhook_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    report_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    database_memory_gib: Annotated[float, Field(ge=0.25, le=10_000)] | None = None
    executor: Literal["in_process", "celery"] = "in_process"
    lost_worker_minutes: Annotated[float, Field(gt=0, le=10_000)] = 10

    @field_validator("timezone")
    @classmethod
    def _exists(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError(f"'{name}' is no time zone." + did_you_mean(name, available_timezones()))
        return name

    @property
    def own_zone(self) -> str | None:
        """UTC is only the default. An export's own offsets then say more of where the shop is."""
        return None if self.timezone == "UTC" else self.timezone

    @property
    def today(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date()


class Settings(Section):
    columns: dict[str, str] = {}
    input: InputSettings = InputSettings()
    sources: Annotated[tuple[SourceSettings, ...], Field(max_length=50)] = ()
    checks: CheckSettings = CheckSettings()
    model: ModelSettings = ModelSettings()
    plan: PlanSettings = PlanSettings()
    rules: RuleSettings = RuleSettings()
    simulator: SimulatorSettings = SimulatorSettings()
    candidates: Annotated[tuple[Candidate, ...], Field(max_length=50)] = ()
    experiment: ExperimentSettings = ExperimentSettings()
    design: DesignSettings = DesignSettings()
    tests: Annotated[tuple[PastTest, ...], Field(max_length=50)] = ()
    report: ReportSettings = ReportSettings()
    operations: OperationSettings = OperationSettings()

    @field_validator("columns", mode="before")
    @classmethod
    def _lists_are_joined(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        return {
            ours: JOINED_BY.join(map(str, each)) if isinstance(each, list) else each for ours, each in columns.items()
        }

    @field_validator("tests", "sources")
    @classmethod
    def _have_own_names(cls, entries: tuple[Any, ...]) -> tuple[Any, ...]:
        if len({each.name for each in entries}) < len(entries):
            raise ValueError("give each a name of its own")
        return entries

    @model_validator(mode="after")
    def _columns_are_ours(self) -> Self:
        known = [*LOGS.columns, ORDER_ID, *PRODUCTS.columns, *DAY_COLUMNS, *self.model.controls]
        if own := self.own_segment_column:
            if name_key(own) in map(name_key, known):
                raise ValueError(f"[model] segment_by must be category, store_id or a column of your own, not {own}")
            known.append(own)
        if (own := self.experiment.options.own_column) and own != self.own_segment_column:
            if name_key(own) in map(name_key, known):
                raise ValueError("[experiment] unit must be series, product, category, store or a column of your own")
            known.append(own)
        for name, theirs in self.columns.items():
            if name not in (*known, *LINE_COLUMNS):
                reverse = f' Write it the other way round: {theirs} = "{name}".' if theirs in known else ""
                raise ValueError(
                    f"[columns] {name} is not an input column or a control."
                    + (reverse or did_you_mean(name, [*known, *LINE_COLUMNS]))
                )
        return self

    @property
    def segment_column(self) -> str | None:
        """The column that segment_by names, by our name if it is one of ours."""
        if not (wanted := self.model.segment_by):
            return None
        names = {name_key(name): ours for ours in _SEGMENT_COLUMNS for name in (self.columns.get(ours, ours), ours)}
        return names.get(name_key(wanted), wanted)

    @property
    def own_segment_column(self) -> str | None:
        """That column, if it is read for segment_by alone."""
        return None if self.segment_column in _SEGMENT_COLUMNS else self.segment_column

    @property
    def own_columns(self) -> dict[str, str]:
        """The user's own columns that group series, each with the setting that names it."""
        columns = {
            self.own_segment_column: "[model] segment_by",
            self.experiment.options.own_column: "[experiment] unit",
        }
        return {column: setting for column, setting in columns.items() if column}

    def within(self, product_ids: Iterable[str], rejected: Iterable[str] = ()) -> Self:
        """For a segment, which has only some of the products that the rules name. The rejected are excluded too."""
        own = set(product_ids)
        exclude = tuple(product for product in (*self.rules.exclude, *rejected) if product in own)
        return self.model_copy(update={"rules": self.rules.model_copy(update={"exclude": exclude})})

    @property
    def ladder(self) -> tuple[float, ...]:
        """The plan's rungs, and those that an experiment was set to draw."""
        drawn = self.experiment.ladder if "ladder" in self.experiment.model_fields_set else ()
        is_planned = "ladder" in self.plan.model_fields_set or not drawn
        return tuple(sorted({*drawn, *(self.plan.ladder if is_planned else ())}))

    @property
    def plan_options(self) -> PlanOptions:
        plan = self.plan
        return PlanOptions(
            self.ladder, plan.days, plan.aim, self.simulator.start, plan.within_evidence, self.rules.rules()
        )

    @property
    def for_reading(self) -> str:
        """The settings that decide which rows a file gives."""
        model = {"controls", "segment_by"} if self.own_segment_column else {"controls"}
        unit = {"unit"} if self.experiment.options.own_column else set()
        zone = {"operations": {"timezone"}} if self.operations.own_zone else {}
        return self.model_dump_json(
            include={"columns": True, "input": True, "model": model, "experiment": unit, **zone}
        )

    @property
    def for_results(self) -> dict[str, Any]:
        """The settings that decide the results. Addresses may be secrets, and are not among them."""
        settings = self.model_dump(mode="json", exclude={"operations", "sources"})
        settings["plan"]["ladder"] = self.ladder  # which also depends on whether a default was written out
        return settings
