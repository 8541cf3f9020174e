"""The workload's 5,000 product searches, each with six rewordings.

Each search is one word away from 67 others that have other answers.
"""

import functools
import itertools
import random

COLOURS = "black white red blue green grey brown yellow pink orange"
MATERIALS = "leather cotton wool canvas wooden steel plastic bamboo ceramic glass"
PRODUCTS = """
    backpacks baskets belts benches blankets boots bottles bowls boxes bracelets cabinets caps
    chairs clocks coasters curtains cushions desks frames gloves hats jackets jars kettles lamps
    mats mirrors mugs necklaces notebooks planters plates rugs sandals scarves shelves shirts
    slippers socks sofas stools suitcases tables towels toys trays umbrellas vases wallets watches
"""
# The first is how a search is first put; the others are its rewordings.
WORDINGS = (
    "{colour} {material} {product}",
    "{material} {product} in {colour}",
    "show me {colour} {material} {product}",
    "find {colour} {material} {product}",
    "I am looking for {colour} {material} {product}",
    "Do you have any {colour} {material} {product}?",
    "{colour} {material} {product} please",
)


@functools.cache
def _terms() -> list[tuple[str, ...]]:
    terms = list(itertools.product(COLOURS.split(), MATERIALS.split(), PRODUCTS.split()))
    random.Random(0).shuffle(terms)
    return terms


def phrase(term: int, wording: int = 0) -> str:
    colour, material, product = _terms()[term]
    return WORDINGS[wording].format(colour=colour, material=material, product=product)
