"""Strip English inflections, and no more. A full stemmer merges "universe" with "university"."""

import re

_VOWEL = re.compile("[aeiouy]")
# One short syllable keeps its silent e, so that "plane" stays apart from "plan".
_SHORT = re.compile("(?:[^aeiou]*|qu)[aeiouy][^aeiouwxy]")
# A stem with another ending may have lost an e, as "serv" has.
_COMPLETE = re.compile("(?:[ekwxy]|[cflnprs]t|[nr]d|[cs]h|e[nr]|ll|ss|ai[lnr]|oad)$")


def strip_inflection(word: str) -> tuple[str, str]:
    """Return a lower-case word's stem and its ending: "s", "ed", "ing" or none."""
    form = ""
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "sis")):
        word, form = word[:-1], "s"
        if word.endswith("xe"):
            word = word[:-1]
    for ending in ("ed", "ing"):
        base = word.removesuffix(ending)
        if base != word and len(base) > 1 and _VOWEL.search(base) and not word.endswith("eed"):
            if len(base) > 3 and base[-1] == base[-2] and base[-1] not in "lsfz":
                base = base[:-1]
            elif _SHORT.fullmatch(base):
                base += "e"
            word, form = base, ending
            break
    if len(word) > 3 and word.endswith("e") and not _SHORT.fullmatch(word[:-1]):
        word = word[:-1]
    if len(word) > 2 and word.endswith("y") and word[-2] not in "aeiou":
        word = word[:-1] + "i"
    return word, form


def base_form(word: str, stem: str, form: str) -> str:
    """Guess a readable dictionary form from what `strip_inflection` returned."""
    if stem.endswith("i") and word.endswith(("ies", "ied", "ying")):
        return stem[:-1] + "y"
    if form == "s":
        return stem if word.endswith(("sses", "xes", "ches", "shes")) else word[:-1]
    return stem if _COMPLETE.search(stem) else word
