"""Tell the user's webhook about failed runs and failed checks. Without one, nothing is sent."""

import json
import logging
import os
from contextlib import suppress
from html import escape
from http.client import HTTPException
from urllib.request import Request, urlopen

import pandas as pd

from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings

URL_VARIABLE = "PRICING_WEBHOOK_URL"
_TIMEOUT_SECONDS = 10
_FINDINGS_SENT = 20


def alert_failed_run(project: Project, run_id: str | None, message: str, log: logging.Logger) -> None:
    _send(
        project,
        {"event": "run_failed", "run_id": run_id, "message": message},
        f"the run failed. {message}",
        log,
    )


def alert_failed_checks(project: Project, run_id: str, findings: pd.DataFrame, log: logging.Logger) -> None:
    failed = findings.loc[findings["severity"] != "info", ["check_name", "severity", "message"]]
    if len(failed):
        names = list(failed["check_name"].unique())
        listed = failed.head(_FINDINGS_SENT).to_dict("records")
        event = {"event": "checks_failed", "run_id": run_id, "checks": names, "findings": listed}
        _send(project, event, f"checks failed: {', '.join(names)}. {listed[0]['message']}", log)


def _send(project: Project, event: dict[str, object], summary: str, log: logging.Logger) -> None:
    url = os.environ.get(URL_VARIABLE)
    with suppress(PricingError, OSError):  # broken settings may be the very failure to report
        url = url or load_settings(project.settings).operations.webhook_url
    if not url:
        return
    name = project.title
    # Chat tools show `text`, and would take <...> in a product's name for a mention or a link.
    body = json.dumps({"project": name, **event, "text": escape(f"{name}: {summary}", quote=False)})
    try:
        urlopen(Request(url, body.encode(), {"Content-Type": "application/json"}), timeout=_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:
        # The error's own text may hold the address, which is a secret.
        log.warning("The webhook did not take the alert: %s", getattr(error, "code", type(error).__name__))
