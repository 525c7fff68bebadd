"""What a run tells whoever started it. The terminal listens to this logger."""

import logging

LOGGER = logging.getLogger(__name__)
LOGGER.setLevel(logging.DEBUG)
LOGGER.propagate = False


def working_on(task: str) -> None:
    LOGGER.debug(task)


def say(topic: str, outcome: str) -> None:
    LOGGER.info(outcome, extra={"topic": topic})
