"""Tell the user's webhook about failed runs and failed checks. Without one, nothing is sent."""

import json
import logging
import os
from contextlib import suppress
from datetime import UTC, datetime
from html import escape
from http.client import HTTPException, HTTPMessage
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import pandas as pd

from pricing_pipeline import progress
from pricing_pipeline.core.errors import PricingError
from pricing_pipeline.project import Project
from pricing_pipeline.settings.file import load_settings

URL_VARIABLE = "PRICING_WEBHOOK_URL"
_TIMEOUT_SECONDS = 10
_FINDINGS_SENT = 20
_LETTERS_IN_CHAT = 1900  # Discord takes 2,000
# Discord's proxy refuses Python's own name.
_HEADERS = {"Content-Type": "application/json", "User-Agent": "pricing-pipeline"}


def alert_failed_run(project: Project, run_id: str | None, message: str, log: logging.Logger | None = None) -> None:
    _send(project, {"event": "run_failed", "run_id": run_id, "message": message}, f"the run failed. {message}", log)


def alert_failed_checks(project: Project, run_id: str, findings: pd.DataFrame, log: logging.Logger) -> None:
    failed = findings.loc[findings["severity"] != "info", ["check_name", "severity", "message"]]
    if len(failed):
        names = list(failed["check_name"].unique())
        listed = failed.head(_FINDINGS_SENT).to_dict("records")
        event = {"event": "checks_failed", "run_id": run_id, "checks": names, "findings": listed}
        _send(project, event, f"checks failed: {', '.join(names)}. {listed[0]['message']}", log)


def webhook_of(project: Project) -> str | None:
    url = os.environ.get(URL_VARIABLE)
    with suppress(PricingError, OSError):  # broken settings may be the very failure to report
        url = url or load_settings(project.settings).operations.webhook_url
    return url


class _PostAgain(HTTPRedirectHandler):
    """The usual handler would drop the body. An alert goes to no other host, and never from https to http."""

    def redirect_request(
        self, request: Request, _: IO[bytes], code: int, message: str, headers: HTTPMessage, url: str
    ) -> Request | None:
        old, new = urlsplit(request.full_url), urlsplit(url)
        is_safe = code != 303 and new.hostname == old.hostname and new.scheme in (old.scheme, "https")
        return Request(url, request.data, _HEADERS) if is_safe else None


def _send(project: Project, event: dict[str, object], summary: str, log: logging.Logger | None) -> None:
    if not (url := webhook_of(project)):
        return
    event = {"project": project.title, **event}
    try:
        body = json.dumps(_payload(urlsplit(url).path, event, f"{project.title}: {summary}"))
        build_opener(_PostAgain).open(Request(url, body.encode(), _HEADERS), timeout=_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:
        # The error's own text may hold the address, which is a secret.
        cause = str(getattr(error, "code", type(error).__name__))
        with suppress(OSError), project.undelivered_alerts.open("a", encoding="utf-8") as file:
            print(json.dumps({"at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", "cause": cause, **event}), file=file)
        message = f"the webhook did not take an alert ({cause}); it is in {project.undelivered_alerts.name}"
        if log:
            log.warning(message)
        progress.say("not delivered", message)


def _payload(path: str, event: dict[str, object], summary: str) -> dict[str, Any]:
    """In each chat tool's form, a product's name must not become a mention or a link."""
    short = summary[:_LETTERS_IN_CHAT]
    if "/webhookb2/" in path or "/workflows/" in path:  # Teams
        text = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": short}]}
        card = {"type": "AdaptiveCard", "version": "1.2", "body": [text]}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}
    for_discord = {"content": "```\n" + short.replace("`", "'") + "\n```", "allowed_mentions": {"parse": []}}
    return {**event, "text": escape(summary, quote=False), **for_discord}
