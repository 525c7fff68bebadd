"""The settings that some files seem to need: guessed from their headers, and checked against their values."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_pipeline.core.contracts.inputs import JOINED_BY, LINE_COLUMNS, LOGS, ORDER_ID, PRODUCTS
from pricing_pipeline.core.contracts.tables import name_key
from pricing_pipeline.core.errors import InputError, some_of
from pricing_pipeline.loading.cells import Column, column_of
from pricing_pipeline.loading.dates import TIME_OF_DAY, DateTally, names_weeks
from pricing_pipeline.loading.exports import STATUSES, propose_columns, system_of, usual_names
from pricing_pipeline.loading.formats import open_tables
from pricing_pipeline.loading.grid import Grid
from pricing_pipeline.loading.layout import (
    is_named_products,
    is_notes,
    known_names,
    match_columns,
    numbered_column,
    shown_header,
)
from pricing_pipeline.loading.numbers import NumberTally
from pricing_pipeline.loading.shapes import reshaped
from pricing_pipeline.settings.model import Settings

_FILES_LOOKED_AT = 12
_ODD_NAMES = {"product_id": "product|item|sku|.name", "units": "quantity|qty|sold$"}
_NOT_OURS = re.compile(
    "customer|client|buyer|user|first|last|full|bill|ship|store|staff|employee|cashier|vendor|price|order", re.I
)
_MOST, _NEARLY_ALL, _A_FEW = 0.9, 0.99, 0.005


@dataclass
class Guess:
    columns: dict[str, str] = field(default_factory=dict)
    input: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what was recognised, and each choice that the values left open


def guess_settings(raw: Path, names: list[str], settings: Settings) -> Guess:
    """From the start of a few files. Logs have the last word."""
    alike: dict[tuple[bool, tuple[str, ...]], list[Grid]] = {}
    spread = names[:: len(names) // _FILES_LOOKED_AT + 1]
    for name in dict.fromkeys([*spread, *(name for name in names if is_named_products(name, None))]):
        with open_tables(raw, name, known_names(settings), settings.input) as tables:
            for grid in (next(reshaped(next(table), settings)) for table in tables):
                alike.setdefault((is_named_products(grid.file, grid.sheet), tuple(grid.header)), []).append(grid)
    guess = Guess()
    for (is_products, _), grids in sorted(alike.items(), key=lambda each: each[0][0]):
        found = match_columns(grids[0], (PRODUCTS if is_products else LOGS).columns, {})
        if is_products:
            absent = [name for name in PRODUCTS.columns if name not in (*found, "product_name")]
            own = Guess(
                propose_columns(
                    [name for name in shown_header(grids[0]) if name_key(name) not in map(name_key, found)], absent
                )
            )
        elif grids[0].is_hidden or is_notes(grids[0], found) or not shown_header(grids[0]):
            continue
        else:
            own = _Log(grids).guess()
        guess = Guess(own.columns | guess.columns, own.input | guess.input, [*guess.notes, *own.notes])
    return guess


def _are_equal(amounts: pd.Series, others: pd.Series) -> bool:
    return bool(((amounts - others).abs() < 0.016).all())


class _Log:
    """The first rows of the tables that share a header, and what each of our columns is so far taken to be."""

    def __init__(self, grids: list[Grid]) -> None:
        self.grids, self.header, self.notes = grids, shown_header(grids[0]), list[str]()
        self.input: dict[str, object] = {}
        self.system = system_of(self.header)
        wanted = [*LOGS.columns, ORDER_ID]
        self.given = {ours: grids[0].header[at].strip() for ours, at in match_columns(grids[0], wanted, {}).items()}
        self.given = (self.system.mapping(self.header) if self.system else {}) | self.given
        wanted = ["date", "store_id"] if self.system else [*wanted, "revenue", "order_status"]
        free = [name for name in self.header if name not in self.given.values()]
        self.names = self.given | propose_columns(free, [ours for ours in wanted if ours not in self.given])

    def guess(self) -> Guess:
        is_a_price_list = "units" not in self.names and "price" in self.grids[0].label.lower()
        if is_a_price_list or not any(len(grid.lines) for grid in self.grids):
            return Guess({} if is_a_price_list else self._proposed())
        if "store_id" not in self.given and "store_id" in self.names and self.texts("store_id").eq("").any():
            del self.names["store_id"]
        self._settle_date()
        self._settle_odd_names()
        if self.system:
            shown = ", ".join(f"{ours} from '{theirs}'" for ours, theirs in self.system.mapping(self.header).items())
            self.notes.append(f"{self.grids[0].label} is read as {self.system.name}: {shown}.")
            self.input |= {"roll_up": self.system.roll_up} if self.system.roll_up else {}
        elif "product_id" in self.names:
            self._settle_product()
            self._settle_money()
            self._settle_sessions()
        if {"date", "day"} & self.names.keys() and "product_id" in self.names and "roll_up" not in self.input:
            self._settle_lines()
        if self.input.get("roll_up") != "orders":
            self.names = {ours: theirs for ours, theirs in self.names.items() if ours not in (ORDER_ID, "order_status")}
        self._settle_statuses()
        return Guess(self._proposed(), self.input, self.notes)

    def _proposed(self) -> dict[str, str]:
        """A column that has our name needs no mapping; but beside a price, a total is read only if it has one."""
        return {
            ours: theirs
            for ours, theirs in self.names.items()
            if theirs != self.given.get(ours) and (name_key(theirs) != name_key(ours) or ours in LINE_COLUMNS)
        }

    def texts(self, name: str) -> pd.Series:
        """Of one of our columns, or of one of the header's."""
        parts = (
            [self._cells(part) for part in self.names.get(name, name).split(JOINED_BY)]
            if name in self.names
            else [self._cells(name)]
        )
        return parts[0].str.cat(parts[1:], sep=" - ") if parts[1:] else parts[0]

    def numbers(self, name: str) -> pd.Series:
        parts = []
        for column in self._columns(self.names.get(name, name), numeric=True):
            tally = NumberTally()
            parts.append(tally.read(column).under("," if tally.votes[","] > tally.votes["."] else ".")[0][column.codes])
        return pd.Series(np.concatenate(parts))

    def _cells(self, theirs: str) -> pd.Series:
        return pd.concat([each.texts.take(each.codes).to_pandas() for each in self._columns(theirs)], ignore_index=True)

    def _columns(self, theirs: str, *, numeric: bool = False) -> list[Column]:
        at = [name.strip() for name in self.grids[0].header].index(theirs)
        return [column_of(grid, at, numeric=numeric) for grid in self.grids]

    def _free(self) -> list[str]:
        used = {part for theirs in self.names.values() for part in theirs.split(JOINED_BY)}
        return [name for name in self.header if name not in used]

    def _holds_dates(self, theirs: str) -> bool:
        with suppress(InputError):  # a column of lists
            column = self._columns(theirs)[0]
            is_date = ~np.isnat(DateTally().read(column)).all(axis=1) & ~column.matches(
                r"^\d{5}(\.\d+)?$" if theirs != self.names.get("date") else "^$"
            )
            return bool(is_date[column.codes].sum() > _MOST * (~column.matches("^$"))[column.codes].sum())
        return False

    def _settle_date(self) -> None:
        if "date" in self.given or ("date" in self.names and self._holds_dates(self.names["date"])):
            return
        spelt, named = {name_key(name): name for name in self.header}, self.names.pop("date", None)
        parts = next((each for each in (("year", "month", "day"), ("year", "week")) if spelt.keys() >= set(each)), ())
        numbered = numbered_column(self.grids[0], {"day": named or "day"})
        if dated := JOINED_BY.join(spelt[part] for part in parts) or next(
            filter(self._holds_dates, self._free()), None
        ):
            self.names["date"] = dated
        elif numbered and name_key(numbered) != "month":
            numbers, step = self.numbers(numbered), 7 if names_weeks(numbered) else 1
            start = date.today() - timedelta(step * int(numbers.max() - numbers.min() + 1))
            self.names["day"], start = numbered, start - timedelta(start.weekday())
            self.input |= {"start_date": start, "first_day": int(numbers.min())}
            self.notes.append(
                f"'{numbered}' holds numbers, and nothing says when they began. Number {numbers.min():g} is taken "
                f"to be {start}: correct start_date under [input]."
            )

    def _settle_odd_names(self) -> None:
        for ours, words in _ODD_NAMES.items():
            likely = (name for name in self._free() if re.search(words, name, re.I) and not _NOT_OURS.search(name))
            if not {ours, "product_name" if ours == "product_id" else ours} & self.names.keys() and (
                name := next(likely, None)
            ):
                self.names[ours] = name
                self.notes.append(f"No column has a usual name for {ours}, so '{name}' is taken for it.")

    def _settle_statuses(self) -> None:
        if "order_status" not in self.names:
            return
        values = self.texts("order_status").value_counts().drop("", errors="ignore").index
        are_sales = ~values.str.fullmatch("|".join(STATUSES.values()), case=False)
        if are_sales.all() and "status" not in self.names["order_status"].lower():
            del self.names["order_status"]
        elif are_sales.sum() > 1:
            self.notes.append(
                f"These values of '{self.names['order_status']}' count as sales: {some_of(values[are_sales], 8)}."
            )

    def _settle_product(self) -> None:
        product, sizes = self.texts("product_id"), set(map(name_key, usual_names("variant")))
        if product.eq("").any() and (other := propose_columns(self._free(), ["product_id"])):
            self.names["product_name"] = other["product_id"]
        for name in (name for name in self._free() if name_key(name) in sizes and "product_name" not in self.names):
            if self.texts(name).groupby(self.texts("product_id")).nunique().max() > 1:
                self.names["product_id"] += JOINED_BY + name

    def _spread(self, amounts: pd.Series) -> float:
        """Within products, in logs."""
        logs = np.log(amounts.where((amounts > 0) & np.isfinite(amounts)))
        return float(((logs - logs.groupby(self.texts("product_id")).transform("mean")) ** 2).mean())

    def _settle_money(self) -> None:
        names = self.names
        if "units" not in names or not {"price", "revenue"} & names.keys():
            return
        units = self.numbers("units")
        money = {name: self.numbers(name) for name in ("price", "revenue") if name in names}
        if "price" in money and 2 * self._spread(money["price"] / units) < self._spread(money["price"]):
            self.notes.append(f"'{names['price']}' grows with the quantity, so it is read as each line's total.")
            names["revenue"] = names.pop("price")
        elif "price" not in money and 20 * self._spread(money["revenue"]) < self._spread(money["revenue"] / units):
            self.notes.append(
                f"'{names['revenue']}' does not grow with the quantity, so it is read as a price per unit."
            )
            names["price"] = names.pop("revenue")
        elif len(money) == 2:
            self._choose_between_price_and_total(money["revenue"], money["price"] * units)
        elif "revenue" in money and self._is_of_the_order(money["revenue"]):
            self.notes.append(
                f"'{names.pop('revenue')}' is the whole order's total. Export each line's own price or total."
            )
            return
        each = self.numbers("price") if "price" in names else self.numbers("revenue") / units
        if "unit_cost" in names.keys() - self.given.keys():
            share = self.numbers("unit_cost") / each
            if 2 * self._spread(share / units) < self._spread(share):
                self.notes.append(
                    f"'{names.pop('unit_cost')}' is a total, so it is not read. Give unit_cost in products."
                )
        self._settle_discount(each * units)

    def _settle_discount(self, gross: pd.Series) -> None:
        """It comes off if another column shows what was left, with or without tax; or if the sales are called gross."""
        name = next((name for name in self._free() if re.search("discounts?( amount)?$", name, re.I)), None)
        if not name or not (off := self.numbers(name).abs().fillna(0)).any():
            return
        others = [self.numbers(each) for each in self._free() if re.search("total|net|sales|paid|amount", each, re.I)]
        is_shown = any(_are_equal(each - tax, gross - off) for each in others for tax in (0, self._tax()))
        if is_shown or ("gross" in self.names.get("revenue", "").lower() and (off > 1).any()):
            self.names["discount"] = name
        elif "net" not in self.names.get("revenue", "").lower():
            self.notes.append(
                f"'{name}' is not taken off. If it is money that is still to come off each line, "
                f'set discount = "{name}" under [columns].'
            )

    def _tax(self) -> pd.Series | float:
        return next((self.numbers(name).fillna(0) for name in self._free() if re.match(r"(tax|vat)\b", name, re.I)), 0)

    def _is_of_the_order(self, total: pd.Series) -> bool:
        if ORDER_ID not in self.names:
            return False
        orders = total.groupby(self.texts(ORDER_ID)).agg(["size", "nunique"]).query("size > 1")
        return len(orders) > 2 and (orders["nunique"] <= 1).mean() > _MOST

    def _choose_between_price_and_total(self, total: pd.Series, product: pd.Series) -> None:
        names, share = self.names, (total / product)[product > 0]
        is_of_the_order = self._is_of_the_order(total)
        has_tax = (share > 1.02).mean() > (_A_FEW if np.any(self._tax()) else _MOST)
        if (
            _are_equal(total[product > 0], product[product > 0])
            or is_of_the_order
            or share.notna().mean() < _NEARLY_ALL
        ):
            del names["revenue"]
        elif has_tax:
            theirs = names.pop("revenue")
            self.notes.append(
                f"'{theirs}' is more than price times quantity, perhaps by tax or shipping, so it is not read. "
                f'If it is what you count as sales, set revenue = "{theirs}" under [columns].'
            )
        else:
            self.notes.append(
                f"'{names['revenue']}' is not always '{names.pop('price')}' times the quantity, so it is taken "
                "as what was paid."
            )

    def _settle_sessions(self) -> None:
        if {"sessions", "units"} <= self.names.keys() and "sessions" not in self.given:
            visits, units = self.numbers("sessions"), self.numbers("units")
            if (visits <= units).mean() > _MOST:
                theirs = self.names.pop("sessions")
                self.notes.append(
                    f"'{theirs}' is seldom above the units sold, so it counts buyers, and is not read as traffic. "
                    f'If it does count all who saw the price, set sessions = "{theirs}" under [columns].'
                )

    def _settle_lines(self) -> None:
        keys = pd.DataFrame(
            {name: self.texts(name) for name in ("date", "product_id", "store_id") if name in self.names}
        )
        keys = keys if "date" in keys else keys.assign(date=self.texts("day"))
        days = keys["date"].str.replace(TIME_OF_DAY, "", regex=True)
        values = {name: self.numbers(name) for name in ("units", "price", "revenue") if name in self.names}
        keys, has_times = keys.assign(date=days), keys["date"].str[-12:].where(days != keys["date"]).nunique() > 24
        repeats, copies = keys.duplicated().mean(), keys.assign(**values).duplicated().mean()
        units = values.get("units", pd.Series([1]))
        if (
            repeats > 0.5
            and units.dropna().isin([0, 1]).all()
            and units.mean() < _MOST
            and "sessions" not in self.names
        ):
            self.input["roll_up"] = "visits"
            self.notes.append("Each line is taken to be a visit, since it sold one unit or none.")
        elif (
            ORDER_ID in self.names
            or repeats - copies > _A_FEW
            or (has_times and repeats > 0)
            or (units < 0).mean() > _A_FEW
            or (repeats > _A_FEW and units.median() <= 2)
        ):
            self.input["roll_up"] = "orders"
            self.notes.append("Each line is taken to be part of an order, and lines are added up by day and product.")
            if "units" not in values:
                self._settle_a_missing_quantity()

    def _settle_a_missing_quantity(self) -> None:
        for name in self._free():
            if self.texts(name).str.fullmatch(r"[1-9]\d?").mean() > _MOST and self.texts(name).mode()[0] == "1":
                self.notes.append(
                    f"No column is named as a quantity. If '{name}' is one, set units = \"{name}\" under [columns]."
                )
                return
        self.input["one_unit_a_line"] = True
        self.notes.append("No column is named as a quantity, so each line is taken to be one unit.")
