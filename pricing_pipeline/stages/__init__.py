"""The work between the loaded logs and the report, for a whole shop or for one segment. No Dagster here."""
