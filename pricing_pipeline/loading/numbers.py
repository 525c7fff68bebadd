"""Numbers as people write them: decimal commas, thousands separators, currency signs, percentages.

Most numbers show their own decimal mark. One such as 1,234 does not, and takes that of its column,
or else of its table.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow

from pricing_pipeline.core.arrays import Bools, Floats
from pricing_pipeline.core.errors import InputError
from pricing_pipeline.loading.cells import Column
from pricing_pipeline.loading.grid import Cells

LARGEST = 1e12
_CLEAR_MAJORITY = 0.95
_MISSING = r"^(|na|n/a|#n/a|nan|null|none|nil|\\n|<na>|-|--|–|—|\.)$"  # noqa: RUF001
_PLAIN = r"^-?\d+(\.\d+)?(e[-+]?\d+)?$"
_OPEN = r"[1-9]\d{0,2}[.,]\d{3}"
_TRUTH = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_CURRENCY_WORDS = "usd|eur|gbp|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|jpy|cny|inr|brl|mxn|zar|kr|zł|kč|ft|fr|rs"
_CURRENCY = re.compile(rf"(?:{_CURRENCY_WORDS})\.?|(?:us|ca?|au?|nz|hk|r)?[$¢-¥\u20a0-\u20c0]")
_SIGNS = {"eur": "€", "gbp": "£", "usd": "$", "us$": "$"}
_SIGNED = re.compile(r"\((?P<bracketed>.+)\)|(?P<trailing>.+)-|(?P<sign>[-+]?)(?P<plain>.+)")
_FORMS = {
    mark: re.compile(rf"(\d*|\d{{1,3}}(?:[{group}' ]\d{{2,3}})*[{group}' ]\d{{3}})(?:[{mark}](\d*|-))?(e[-+]?\d+)?")
    for mark, group in ((".", ","), (",", "."))
}


@dataclass(frozen=True)
class Readings:
    """Each distinct text's value under each decimal mark; NaN where it is no number under that mark."""

    dot: Floats
    comma: Floats
    is_missing: Bools

    @property
    def is_open(self) -> Bools:
        return np.abs(self.dot - self.comma) > 0

    def under(self, mark: str) -> tuple[Floats, Bools]:
        """The value, and whether it is neither a number nor a blank."""
        first, second = (self.dot, self.comma) if mark == "." else (self.comma, self.dot)
        values = np.where(np.isnan(first), second, first)
        values[np.abs(values) > LARGEST] = np.nan
        return values + 0.0, np.isnan(values) & ~self.is_missing


@dataclass
class NumberTally:
    """What a column's blocks have shown of its decimal mark and its currency."""

    votes: Counter[str] = field(default_factory=Counter)  # rows that can be read under only one mark
    first_open: str | None = None  # the place of a number that can be read under either
    has_open_comma: bool = False
    currencies: dict[str, str] = field(default_factory=dict)  # with an amount in each

    def read(self, column: Column) -> Readings:
        readings, currencies = _readings(column)
        for currency, code in currencies.items():
            self.currencies.setdefault(currency, column.text(code))
            if len(self.currencies) > 1:
                first = next(iter(self.currencies.values()))
                raise InputError(
                    f"{column.first_place(code)} is in another currency than '{first}'. Convert them to one."
                )
        rows, dot, comma = np.bincount(column.codes), ~np.isnan(readings.dot), ~np.isnan(readings.comma)
        self.votes += Counter({".": int(rows[dot & ~comma].sum()), ",": int(rows[comma & ~dot].sum())})
        if (is_open := readings.is_open).any():
            self.first_open = self.first_open or column.first_place(int(is_open.argmax()))
            self.has_open_comma |= bool(column.matches(",")[is_open].any())
        return readings


def decimal_marks(tallies: dict[str, NumberTally], decimal: str | None, dot_is_decimal: bool) -> dict[str, str]:
    """The mark for each column's open numbers."""
    table_votes = sum((each.votes for each in tallies.values()), Counter[str]())
    marks = {}
    for name, each in tallies.items():
        mark = decimal or _majority(each.votes or table_votes)
        if not mark and each.first_open and (not dot_is_decimal or table_votes[","] or each.has_open_comma):
            raise InputError(
                f"{each.first_open} could have a decimal mark or a thousands separator. "
                'Set decimal = "." or "," under [input].'
            )
        marks[name] = mark or "."
    return marks


def currency_of(amounts: Cells) -> str | None:
    """The first sign on these amounts, if any has one."""
    texts = (text for text in (str(amount).lower() for amount in amounts) if re.search(r"\d", text))
    return next((_SIGNS.get(sign[0], sign[0]) for text in texts if (sign := _CURRENCY.search(text))), None)


def _majority(votes: Counter[str]) -> str | None:
    return next((mark for mark, count in votes.items() if count >= _CLEAR_MAJORITY * votes.total()), None)


def _readings(column: Column) -> tuple[Readings, dict[str, int]]:
    """Also the first text in each currency."""
    is_missing = column.matches(_MISSING)
    is_plain = column.matches(_PLAIN) & ~column.matches(rf"^-?{_OPEN}$")
    dot = np.full(len(is_plain), np.nan)
    dot[is_plain] = column.texts.filter(is_plain).cast(pyarrow.float64()).to_numpy()
    comma = np.where(column.matches(r"\."), np.nan, dot)

    currencies: dict[str, int] = {}
    rest = ~is_plain & ~is_missing
    for code, text in zip(np.flatnonzero(rest).tolist(), column.texts.filter(rest).to_pylist(), strict=True):
        text = unicodedata.normalize("NFKC", text[:100]).lower().strip("\"'=")
        dot[code], comma[code] = (_value(_CURRENCY.sub("", text), mark) for mark in ".,")
        if (sign := _CURRENCY.search(text)) and not (np.isnan(dot[code]) and np.isnan(comma[code])):
            currencies.setdefault(_SIGNS.get(sign[0], sign[0]), code)
    return Readings(dot, comma, is_missing), currencies


def _value(text: str, mark: str) -> float:
    text = text.replace("\u2212", "-").replace("\u2019", "'").strip()
    if text in _TRUTH:
        return _TRUTH[text]
    percent = "e-2" if text.endswith("%") else ""
    signed = _SIGNED.fullmatch(text.removesuffix("%").strip())
    if not signed:
        return np.nan
    digits = signed["bracketed"] or signed["trailing"] or signed["plain"]
    is_negative = signed["plain"] is None or signed["sign"] == "-"
    if signed["trailing"] and digits[-1] in ".,":  # 12,- is twelve
        is_negative = False
    form = _FORMS[mark].fullmatch(digits.strip())
    if not form or not (form[1] or form[2]) or re.match(r"0\d*\D", form[1]) or (percent and form[3]):
        return np.nan
    whole = re.sub(r"\D", "", form[1])
    value = float(f"{whole or 0}.{(form[2] or '').strip('-') or 0}{form[3] or percent}")
    return -value if is_negative else value
