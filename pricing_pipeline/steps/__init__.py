"""The asset graph. Every step in this package's modules is found, so a new one needs no other edit."""

import pkgutil
from dataclasses import replace
from graphlib import TopologicalSorter
from importlib import import_module

from pricing_pipeline.graph.step import EVERY_RESULT, Step, is_result


def _find_steps() -> dict[str, Step]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    steps = {each.name: each for module in modules for each in vars(module).values() if isinstance(each, Step)}
    results = [name for name, step in steps.items() if is_result(step)]
    shown = [name for name, step in steps.items() if step.section]
    for name, step in steps.items():
        if EVERY_RESULT in step.deps:
            steps[name] = replace(
                step, deps=sorted({*step.deps, *results, *(() if is_result(step) else shown)} - {EVERY_RESULT, name})
            )
    order = TopologicalSorter({name: step.deps for name, step in steps.items()}).static_order()
    return {name: steps[name] for name in order}


STEPS = _find_steps()  # each after those that it reads
