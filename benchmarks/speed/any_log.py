"""Our estimators on a bandit log. Apart from our other calls, whose imports would count in its memory."""

import numpy as np

from pricing_pipeline import estimate_value


def importance(path):
    log = np.load(path)
    reward, logged = log["reward"], log["logged"]
    target = np.take_along_axis(log["target"], log["action"][:, None], axis=1)[:, 0]
    return lambda: float(estimate_value(reward, logged, target).estimate[1])
