"""Put a list of names in one order, since "Ann, Bo and Cy" are "Cy, Ann and Bo"."""

from semcache.semantic.guard.grammar import COMMA
from semcache.semantic.guard.reading import Term


def with_sorted_names(terms: list[Term]) -> list[Term]:
    result: list[Term] = []
    items: list[list[Term]] = []
    for term in terms:
        is_name = term.named or term.text.istitle()
        if is_name and items and not term.link:
            items[-1].append(term)
        elif is_name and items and term.link in (COMMA, "and") and not _is_closed(items):
            items.append([term])
        else:
            result += _in_order(items)
            items = [[term]] if is_name else []
            if not is_name:
                result.append(term)
    return result + _in_order(items)


def _is_closed(items: list[list[Term]]) -> bool:
    return len(items) > 1 and items[-1][0].link == "and"


def _in_order(items: list[list[Term]]) -> list[Term]:
    # "Paris, Texas" and "Soho, London, England" are no lists.
    if len(items) < (3 if _is_closed(items) else 4):
        return [term for item in items for term in item]
    ranked = sorted(items, key=lambda item: [term.key for term in item])
    return [
        term
        for item, slot in zip(ranked, items, strict=True)
        for term in (item[0].with_link(slot[0].link), *item[1:])
    ]
