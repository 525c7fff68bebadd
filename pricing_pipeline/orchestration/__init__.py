"""Dagster definitions, and the runs that the command line starts. An asset loads, calls and stores."""
