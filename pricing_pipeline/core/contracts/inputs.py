"""The tables that a shop supplies."""

import json
from collections.abc import Sequence

import pandera.pandas as pa

from pricing_pipeline.core.contracts.tables import (
    NOT_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    PRODUCT,
    STORE,
    day,
    number,
    table,
    text,
    with_columns,
)
from pricing_pipeline.core.errors import InputError

MOST_RUNGS, _LARGEST_MULTIPLIER = 100, 100
ROUNDED_SUM = 0.011  # how far from 1 the sum of rounded probabilities may be


def parse_probabilities(text: str) -> dict[float, float]:
    """The probability of each multiplier; empty unless the text is such a JSON object, summing to 1."""
    try:
        chances = {float(multiplier): float(chance) for multiplier, chance in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}
    is_sound = all(0 < multiplier < _LARGEST_MULTIPLIER and chance >= 0 for multiplier, chance in chances.items())
    return chances if is_sound and len(chances) <= MOST_RUNGS and abs(sum(chances.values()) - 1) < ROUNDED_SUM else {}


_IS_A_VECTOR = pa.Check(
    lambda texts: ~texts.isin([text for text in texts.dropna().unique() if not parse_probabilities(text)]),
    error='must be like {"0.9": 0.5, "1.1": 0.5}, summing to 1',
)

LOGS = pa.DataFrameSchema(
    name="logs",
    description="One row per period, product and store.",
    columns={
        "date": day("The day, or the first day of the week."),
        "product_id": PRODUCT,
        "store_id": STORE,
        "price": number("The price charged per unit.", POSITIVE),
        "units": number("Units sold.", NOT_NEGATIVE),
        "sessions": number("Visits that saw the price.", NOT_NEGATIVE, nullable=True),
        "assignment_prob": number(
            "The probability with which the price was drawn; below 1 if randomised.",
            PROBABILITY,
            nullable=True,
        ),
        "assignment_id": text("The draw that set the price.", nullable=True),
        "assignment_probs": pa.Column(
            "str", _IS_A_VECTOR, nullable=True, description="The draw's probability for every multiplier, as JSON."
        ),
        "unit_cost": number("Cost per unit in that period.", NOT_NEGATIVE, nullable=True),
        "list_price": number("The list price in that period.", POSITIVE, nullable=True),
        "proxy_units": number(
            "An early signal of units, for rows whose sales are pending.", NOT_NEGATIVE, nullable=True
        ),
        "reference_price": number("The price that customers expected.", POSITIVE, nullable=True),
        "stock": number("Units left at the period's end. 0 is sold out, and less is unknown.", nullable=True),
        "assigned_multiplier": number(
            "The multiple of list price drawn, whatever was charged.", POSITIVE, nullable=True
        ),
        "display_price": number(
            "The price on display, where coupons made the one paid lower.", POSITIVE, nullable=True
        ),
    },
    unique=["date", "product_id", "store_id"],
)

PRODUCTS = pa.DataFrameSchema(
    name="products",
    description="One row per product.",
    columns={
        "product_id": PRODUCT,
        "list_price": number("The price that multipliers apply to.", POSITIVE, nullable=True),
        "unit_cost": number("Cost per unit.", NOT_NEGATIVE, nullable=True),
        "category": text("The group of similar products.", nullable=True),
        "min_price": number("The lowest price allowed.", NOT_NEGATIVE, nullable=True),
        "max_price": number("The highest price allowed.", POSITIVE, nullable=True),
        "tax_rate": number(
            "The tax on top of the net price, as a share of it, where prices include it.",
            pa.Check.in_range(0, 1, include_max=False, error="must be a share below 1, such as 0.2 or 20%"),
            nullable=True,
        ),
        "product_name": text("What the report calls it.", nullable=True),
    },
    unique=["product_id"],
)

PRODUCT_HISTORY = table(
    "product_history",
    "List prices and costs that products had before they were edited.",
    product_id=PRODUCT,
    field=text("The column of products.", among=("list_price", "unit_cost")),
    value=number("What it was."),
    until=day("The last date for which that holds."),
)

SHARED_DRAW = "-shared-"  # in the assignment_id of a draw that several series share, whatever each then charges
ORDER_ID = "order_id"  # of lines that are rolled up, and so no column of logs
JOINED_BY = " + "  # between the names of columns that are read as one
# These give a line its price, or set it apart, and are not kept. They are read only where a mapping names them.
LINE_COLUMNS = {
    "revenue": number("The line's total, in place of price.", nullable=True),
    "bundle": number("How many units the price is for.", POSITIVE, nullable=True),
    "discount": number("What was taken off the line's total.", nullable=True),
    "order_discount": number("What was taken off the whole order, on one of its lines or on each.", nullable=True),
    "order_subtotal": number("What the order's lines came to after it.", nullable=True),
    "refunded": number("What was paid back of the line's total.", nullable=True),
    "order_refund": number("What was paid back of the whole order, with its tax and shipping.", nullable=True),
    "order_total": number("What the order came to with its tax and shipping.", nullable=True),
    "order_shipping": number("What its shipping came to.", nullable=True),
    "order_status": text("Shows an order that was cancelled or refunded.", nullable=True),
    "cancelled_at": text("Is filled in for an order that was cancelled.", nullable=True),
    "product_name": text("Stands in for a blank product_id.", nullable=True),
}
SET_APART = {
    "cancelled": "The order was cancelled, or never paid.",
    "refund": "The order was refunded in full.",
    "free": "The line was free.",
    "custom": "The line is an amount, and no number of a product.",
    "unnamed": "The line names no product.",
    "unsold": "Nothing was sold, and no price is known.",
}
_MODEL_TERMS = ("long_run", "short_run", "loss_extra", "memory", "weekend")


def logs_schema(controls: Sequence[str] = ()) -> pa.DataFrameSchema:
    """The contract of `logs`, with a column for each control."""
    # A control may be called stock, which is then no count of units on the shelf.
    ours = {
        name: each for name, each in LOGS.columns.items() if name != "stock" or name not in map(str.lower, controls)
    }
    taken = {*ours, *_MODEL_TERMS}
    for name in controls:
        if name.lower() in taken:
            raise InputError(
                f"'{name}' cannot be a control: a log column, a model term or another control has "
                "that name. Give it another."
            )
        if not name[:1].isalnum():
            raise InputError(f"A control's name must start with a letter or a digit, unlike '{name}'.")
        taken.add(name.lower())
    return with_columns(LOGS, {**ours, **{name: number("A control of the demand model.") for name in controls}})
