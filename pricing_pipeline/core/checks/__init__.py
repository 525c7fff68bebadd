"""Checks on the logs. Each gives findings that say what, where and what to do."""
