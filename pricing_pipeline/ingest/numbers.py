"""Numbers as people write them: decimal commas, thousands separators, currency signs, percentages.

Most numbers show their own decimal mark. One such as 1,234 does not, and takes that of its column,
or else of its table.
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pricing_pipeline.arrays import Bools, Floats
from pricing_pipeline.ingest.cells import Column
from pricing_pipeline.ingest.grid import Cells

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

    column: Column
    by_mark: dict[str, Floats]
    is_missing: Bools

    @property
    def votes(self) -> Counter[str]:
        """How many rows can be read under only one mark."""
        dot, comma = (~np.isnan(self.by_mark[mark])[self.column.codes] for mark in ".,")
        return +Counter({".": int(np.sum(dot & ~comma)), ",": int(np.sum(comma & ~dot))})


def read_numbers(
    columns: dict[str, Column], decimal: str | None, dot_is_decimal: bool
) -> dict[str, tuple[Floats, Bools]]:
    """For each column, per distinct text: the value, and whether it is neither a number nor a blank."""
    readings = {name: _readings(column) for name, column in columns.items()}
    table_votes = sum((each.votes for each in readings.values()), Counter[str]())
    parsed: dict[str, tuple[Floats, Bools]] = {}
    for name, each in readings.items():
        dot, comma = each.by_mark["."], each.by_mark[","]
        values = np.where(np.isnan(dot), comma, dot)
        is_open = np.abs(dot - comma) > 0
        if is_open.any():
            mark = decimal or _majority(each.votes or table_votes)
            if not mark and dot_is_decimal and not table_votes[","] and not each.column.matches(",")[is_open].any():
                mark = "."
            if not mark:
                raise each.column.refuse(
                    int(is_open.argmax()),
                    'could have a decimal mark or a thousands separator. Set decimal = "." or "," under [input].',
                )
            values[is_open] = each.by_mark[mark][is_open]
        values[np.abs(values) > LARGEST] = np.nan
        parsed[name] = values + 0.0, np.isnan(values) & ~each.is_missing
    return parsed


def currency_of(amounts: Cells) -> str | None:
    """The first sign on these amounts, if any has one."""
    texts = (text for text in (str(amount).lower() for amount in amounts) if re.search(r"\d", text))
    return next((_SIGNS.get(sign[0], sign[0]) for text in texts if (sign := _CURRENCY.search(text))), None)


def _majority(votes: Counter[str]) -> str | None:
    return next((mark for mark, count in votes.items() if count >= _CLEAR_MAJORITY * votes.total()), None)


def _readings(column: Column) -> Readings:
    is_missing = column.matches(_MISSING)
    is_plain = column.matches(_PLAIN) & ~column.matches(rf"^-?{_OPEN}$")
    dot = np.full(len(is_plain), np.nan)
    dot[is_plain] = column.texts.filter(is_plain).cast(pa.float64()).to_numpy()
    comma = np.where(column.matches(r"\."), np.nan, dot)

    currencies: dict[str, int] = {}
    rest = ~is_plain & ~is_missing
    for code, text in zip(np.flatnonzero(rest).tolist(), column.texts.filter(rest).to_pylist(), strict=True):
        text = unicodedata.normalize("NFKC", text[:100]).lower().strip("\"'=")
        dot[code], comma[code] = (_value(_CURRENCY.sub("", text), mark) for mark in ".,")
        if (sign := _CURRENCY.search(text)) and not (np.isnan(dot[code]) and np.isnan(comma[code])):
            currencies.setdefault(_SIGNS.get(sign[0], sign[0]), code)
    if len(currencies) > 1:
        first, second, *_ = currencies.values()
        raise column.refuse(second, f"is in another currency than '{column.text(first)}'. Convert them to one.")
    return Readings(column, {".": dot, ",": comma}, is_missing)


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
