"""Amounts as a trader writes them."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from babel.numbers import get_currency_precision, get_currency_symbol, is_currency


@dataclass(frozen=True)
class Money:
    currency: str  # a code such as GBP, a sign, or any label

    def __call__(self, amount: float, sign: str = "") -> str:
        return "n/a" if pd.isna(amount) else self._written(figure(amount, sign, self._decimals))

    def price(self, amount: float) -> str:
        return self._written(f"{amount:,.{self._decimals}f}")

    def _written(self, number: str) -> str:
        digits = number.lstrip("+-")
        return number.removesuffix(digits) + self._pattern.replace("\0", digits)

    @cached_property
    def _decimals(self) -> int:
        return int(get_currency_precision(self.currency.upper()))

    @cached_property
    def _pattern(self) -> str:
        """A sign stands before the digits, and letters after them."""
        code = self.currency.upper()
        mark = get_currency_symbol(code, "en") if is_currency(code) else self.currency
        return f"{mark}\0" if not mark or not mark[-1].isalpha() else f"\0 {mark}"


def figure(amount: float, sign: str = "", decimals: int = 2) -> str:
    """To three figures once it is large: more would claim a precision that no estimate has."""
    if 0.005 < abs(amount) < 100:
        return f"{amount:{sign}z,.{decimals}f}"
    rounded = round(amount, 3 - len(str(int(abs(amount)))))
    return f"{rounded:{sign if rounded else ''}z,.0f}"
