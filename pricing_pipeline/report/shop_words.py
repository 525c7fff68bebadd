"""What the model found in the shop beyond each product's own price, and what it could not, in a trader's words."""

from collections.abc import Iterator

from pricing_pipeline.core.demand.equation_fit import CLEAR
from pricing_pipeline.core.errors import counted
from pricing_pipeline.core.market.terms import CROSS, LONG_RUN, term_named
from pricing_pipeline.report.results import Results

_WORTH_SAYING = 0.1  # the gap between today's demand and the recent weeks'


def shop_in_words(results: Results) -> list[str]:
    found = list(dict.fromkeys([*_effects(results), *_standing(results)]))
    sentences = [f"Counted in: {'; '.join(found)}."] if found else []
    findings = results.findings
    if len(failed := findings[findings["check_name"] == "model_fit"]):
        sentences.append(f"The model fails a check. {failed['message'].iloc[0]}")
    return [*sentences, *findings.loc[findings["check_name"] == "switching", "message"]]


def _effects(results: Results) -> Iterator[str]:
    for row in results.demand_terms[results.demand_terms["chance"] >= CLEAR].itertuples():
        term = term_named(row.term)
        if term.is_one_of(CROSS):
            how = "take sales from each other" if row.estimate > 0 else "sell together"
            yield f"{'some ' if row.differs else ''}products in a category {how}"
        elif term.on_visits and term.is_one_of(LONG_RUN):
            yield f"a 10% rise {'loses' if row.estimate < 0 else 'adds'} {abs(1.1**row.estimate - 1):.0%} of visits"
        elif term.topic == "earlier" and (row.estimate < 0) == ("stocking_up" in row.term):
            yield "a cheap week borrows sales from later ones"
        elif term.is_step and row.estimate < 0:
            yield f"sales drop in {term.meaning.removeprefix('Visits: ').lower()}"
        elif term.topic == "curve" and not term.is_step:
            yield "the response to price is not the same at every price"


def _standing(results: Results) -> Iterator[str]:
    standing = results.standing.iloc[0]
    if standing["limited"]:
        yield f"supply limits what {counted(int(standing['limited']), 'product')} can sell"
    if abs(change := standing["today"] - 1) > _WORTH_SAYING:
        yield f"demand is now {abs(change):.0%} {'above' if change > 0 else 'below'} that of the last 12 weeks"
    if standing["has_a_year"]:
        yield "the yearly season and trend"
    if standing["taxed"]:
        yield "tax, which is taken off every price"
