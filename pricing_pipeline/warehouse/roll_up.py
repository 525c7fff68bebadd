"""Sum order lines or visits to one row per period, product and store."""

import pandera.pandas as pa

from pricing_pipeline.settings.model import InputSettings
from pricing_pipeline.warehouse.store import Store, quoted

_KEY = "date, product_id, store_id"
_NOT_AVERAGED = ("date", "product_id", "store_id", "units", "sessions", "assignment_prob", "assignment_id")


def roll_up(store: Store, schema: pa.DataFrameSchema, settings: InputSettings) -> str:
    """Rejects the lines of `batch` that cannot be summed, and returns the query for the sums."""
    # Equal lines are separate sales, but a file that equals another byte for byte was saved twice.
    store.execute("""
        INSERT INTO rejected_rows BY NAME
        SELECT "@label" AS file, "@line" AS line, date, 'logs' AS input, 'copy' AS kind,
            'The file is a duplicate of ' || original || ', which is loaded.' AS reason
        FROM batch JOIN (SELECT "@sha256", min("@file") AS original FROM batch GROUP BY ALL) USING ("@sha256")
        WHERE "@file" != original
    """)
    remaining = """(
        SELECT * FROM batch ANTI JOIN rejected_rows AS rejected ON rejected.file = "@label" AND rejected.line = "@line"
    )"""
    store.execute(f"""
        INSERT INTO rejected_rows BY NAME
        WITH lines AS (
            SELECT "@label" AS file, "@line" AS line, {_KEY}, units, (assignment_prob, assignment_id) AS draw
            FROM {remaining}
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

    are_visits = settings.roll_up == "visits"
    sessions = "sum(coalesce(sessions, (units >= 0)::INTEGER))" if are_visits else "sum(sessions)"
    averages = [_average(quoted(name), are_visits) for name in schema.columns if name not in _NOT_AVERAGED]
    return f"""
        SELECT {_KEY}, round(sum(units), 9) + 0.0 AS units, {sessions} AS sessions, {", ".join(averages)},
            min(assignment_prob) FILTER (units >= 0) AS assignment_prob,
            min(assignment_id) FILTER (units >= 0) AS assignment_id, count(*) AS "@lines"
        FROM {remaining} GROUP BY {_KEY}
    """


def _average(column: str, are_visits: bool) -> str:
    """Over visits, or over units sold. A return was priced on an earlier day, so it has no say."""
    plain = f"avg({column}) FILTER (units >= 0)"
    weighted = f"coalesce(weighted_avg({column}, if(units > 0, units, NULL)), {plain})"
    return f"round({plain if are_visits else weighted}, 9) AS {column}"
