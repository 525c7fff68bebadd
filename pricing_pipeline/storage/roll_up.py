"""Sum order lines or visits to one row per period, product and store."""

from datetime import date, timedelta

import pandera.pandas as pa

from pricing_pipeline.core.market.calendar import WEEKDAYS
from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.storage.staging import CURRENT, staged_dates
from pricing_pipeline.storage.store import Store, quoted

_KEY = "date, product_id, store_id"
_OF_THE_DRAW = ("assignment_prob", "assignment_id", "assignment_probs")
# Lines need not be in order of time, but stock only falls as they sell. A control of that name is never null.
_CLOSING_STOCK = 'arg_max(stock, ("@day", -stock)) AS stock'
_NOT_AVERAGED = ("date", "product_id", "store_id", "units", "sessions", "proxy_units", "display_price", *_OF_THE_DRAW)
# The dearest line shows the price on display, where the others took off no more than a unit or a tenth in all.
_DISPLAY_PRICE = """
    if((max(price) FILTER (units > 0) * sum(units) FILTER (units > 0) - sum(price * units) FILTER (units > 0))
        / max(price) FILTER (units > 0) BETWEEN 1e-9 AND greatest(1, sum(units) FILTER (units > 0) / 10),
       max(price) FILTER (units > 0), NULL)
"""
# Where visitors of one period were each shown a drawn price, every price keeps a row of its own.
# A coupon lowers only a buyer's price, so it takes those who did not buy to show that.
_BY_ARM = f"""
    SELECT *, if(
        product_id IN (
            SELECT product_id FROM staging.logs SEMI JOIN {CURRENT} USING (source)
            WHERE problem IS NULL AND units = 0 AND assignment_prob < 1 GROUP BY {_KEY} HAVING min(price) < max(price)
        ) AND bool_and(coalesce(assignment_prob < 1, false) AND units >= 0) OVER (PARTITION BY {_KEY}),
        price, NULL
    ) AS "@arm" FROM batch
"""


def roll_up(store: Store, schema: pa.DataFrameSchema, settings: InputSettings) -> str:
    """Rejects the lines of `batch` that cannot be summed, and returns the query for the sums."""
    are_visits = settings.roll_up == "visits"
    store.execute(f"""
        CREATE OR REPLACE TEMP VIEW armed AS {_BY_ARM if are_visits else 'SELECT *, NULL::DOUBLE AS "@arm" FROM batch'};
        INSERT INTO rejected_rows BY NAME
        WITH lines AS (
            SELECT "@label" AS file, "@line" AS line, {_KEY}, units, (assignment_prob, assignment_id) AS draw
            FROM armed WHERE "@arm" IS NULL
        ), faulty AS (
            SELECT {_KEY}, min(draw) FILTER (units >= 0) IS DISTINCT FROM max(draw) FILTER (units >= 0) AS differs,
                arg_min((file, line), (draw, file, line)) AS one, arg_max((file, line), (draw, file, line)) AS other
            FROM lines GROUP BY ALL HAVING differs OR round(sum(units), 9) < 0
        )
        SELECT file, line, lines.date, 'logs' AS input, if(differs, 'conflict', 'return') AS kind,
            if(differs,
               format('Conflicts within its period: {{}} line {{}} and {{}} line {{}} come from different draws.',
                      one[1], one[2], other[1], other[2]),
               'Returns exceed sales for this period, product and store.') AS reason
        FROM lines JOIN faulty ON lines.date = faulty.date AND lines.product_id = faulty.product_id
            AND lines.store_id IS NOT DISTINCT FROM faulty.store_id
        ORDER BY file, line
    """)

    sessions = "sum(coalesce(sessions, (units >= 0)::INTEGER))" if are_visits else "sum(sessions)"
    averages = [
        _CLOSING_STOCK if name == "stock" and column.nullable else _average(quoted(name), are_visits)
        for name, column in schema.columns.items()
        if name not in _NOT_AVERAGED
    ]
    return f"""
        SELECT {_KEY}, round(sum(units), 9) + 0.0 AS units, {sessions} AS sessions, sum(proxy_units) AS proxy_units,
            {", ".join(averages)}, coalesce(max(display_price),
            {"NULL" if are_visits else _DISPLAY_PRICE}) AS display_price,
            {", ".join(f"min({name}) FILTER (units >= 0) AS {name}" for name in _OF_THE_DRAW)}, count(*) AS "@lines"
        FROM (
            FROM armed AS batch ANTI JOIN rejected_rows AS rejected
                ON rejected.file = "@label" AND rejected.line = "@line" AND rejected.date = batch.date
        ) GROUP BY {_KEY}, "@arm"
    """


def partial_weeks(store: Store, settings: InputSettings) -> list[date]:
    """The first and the last week, where the lines cover less of them than of the others."""
    dates = staged_dates(store) if settings.period == "week" else []
    if not dates:
        return []
    offsets = [(day.weekday() - WEEKDAYS.index(settings.week_starts)) % 7 for day in dates]
    ends = ((0, offsets[0] > min(offsets)), (-1, offsets[-1] < max(offsets)))
    return sorted({dates[end] - timedelta(offsets[end]) for end, is_short in ends if is_short})


def _average(column: str, are_visits: bool) -> str:
    """Over visits, or over units sold. A return was priced on an earlier day, so it has no say."""
    plain = f"avg({column}) FILTER (units >= 0)"
    weighted = f"coalesce(weighted_avg({column}, if(units > 0, units, NULL)), {plain})"
    return f"round({plain if are_visits else weighted}, 9) AS {column}"


def period_of(settings: InputSettings) -> str:
    """SQL for the first day of the period that `date` falls in."""
    if settings.period != "week":
        return "date"
    return f"date - ((isodow(date) + 6 - {WEEKDAYS.index(settings.week_starts)}) % 7)::INTEGER"


def whole_periods(table: str, settings: InputSettings) -> str:
    """A query for every date of the periods that the table's dates fall in."""
    days = f"{period_of(settings)} + unnest(range({7 if settings.period == 'week' else 1}))::INTEGER"
    return f"SELECT DISTINCT day AS date FROM (SELECT {days} AS day FROM {table})"
