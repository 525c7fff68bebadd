"""How often reward_rate catches a broken arm, and how often it cries wolf."""

import numpy as np

from benchmarks.shops import KIND, arguments, measure_all, shops
from pricing_pipeline.api.arguments import panel_of
from pricing_pipeline.core.checks.reward_rate import check_reward_rate
from pricing_pipeline.demo import LADDER, generate_shop

FAULTS = {
    "all": lambda logs: logs.sessions,
    "none": lambda logs: 0,
    "double": lambda logs: np.minimum(2 * logs.units, logs.sessions),
}


def errors_in(logs, products):
    findings, _ = check_reward_rate(panel_of(logs, products), LADDER)
    return {(finding.date, finding.multiplier) for finding in findings if finding.severity == "error"}


def measure(seed, recipe):
    shop = generate_shop(seed, recipe)
    logs = shop.logs
    multiplier = (logs.price / logs.product_id.map(shop.products.set_index("product_id").list_price)).round(2)
    arms = logs[logs.assignment_prob < 1].groupby(["date", multiplier]).size()
    date, rung = arms[arms >= 6].sample(1, random_state=seed).index[0]
    in_arm, caught = (logs.date == date) & (multiplier == rung), {}
    for name, fault in FAULTS.items():
        broken = logs.assign(units=logs.units.mask(in_arm, fault(logs)))
        caught[name] = (np.datetime64(date, "D"), rung) in errors_in(broken, shop.products)
    return [{"false_alarm": bool(errors_in(logs, shop.products)), **caught}]


if __name__ == "__main__":
    options = arguments(__doc__, 40)
    results = measure_all(measure, shops(options.shops), options.workers)
    print(results.groupby("shocks").mean(numeric_only=True), results.drop(columns=KIND).mean(), sep="\n")
