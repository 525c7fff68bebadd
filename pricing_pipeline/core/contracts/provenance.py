"""The record of each run that published results."""

import pandera.pandas as pa

from pricing_pipeline.core.contracts.columns import count, table, text

RUNS = table(
    "runs",
    "Each run that published the warehouse. The current results are the latest's.",
    run_id=text("Dagster's id."),
    finished_at=pa.Column("datetime64[ns]", description="In UTC.", metadata={"sql_type": "TIMESTAMP"}),
    code_version=text("The release, and a digest of the source."),
    settings=text("As JSON, with the digest of each file that they name."),
    fingerprint=text("Equal for runs with the same files, settings and code."),
    log_rows=count("Rows of logs."),
    headline=text("Its verdict."),
)
