"""Apply a tool's own synonyms, before any other rule reads a text."""

from collections.abc import Sequence

from msgspec.structs import replace

from semcache.semantic.guard.language import Phrases, language, spliced
from semcache.semantic.guard.reading import Term, TermKind
from semcache.semantic.guard.tokens import tokenise
from semcache.semantic.text import normalise


class Synonyms:
    """Replaces each entry of a group with one standard entry, in any case and inflection."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self._rules = language("en")
        self._standard: dict[str, list[Term]] = {}
        names: dict[tuple[str, ...], str] = {}
        for group in groups:
            # After a word, so that capitals are read as in mid-sentence.
            entries = {entry: tokenise(f"x {normalise(entry)}")[1:] for entry in sorted(group)}
            name = max(entries, key=lambda entry: self._rank(entries[entry]))
            self._standard[name] = entries[name]
            names |= {tuple(map(self._key, tokens)): name for tokens in entries.values() if tokens}
        self._phrases = Phrases(names.items())

    def _rank(self, tokens: list[Term]) -> tuple[bool, bool, int]:
        """Rank an entry as its group's standard.

        The best is one that no rule drops, then one that the built-in lists know, then the longest.
        """
        rules, keys = self._rules, [self._key(token) for token in tokens]
        is_kept = rules.droppable.isdisjoint(keys) and not any(
            token.key in rules.function_words or token.key in rules.politeness for token in tokens
        )
        return is_kept, all(key in rules.vocabulary for key in keys), sum(map(len, keys))

    def _key(self, token: Term) -> str:
        if token.key in self._rules.function_words:  # "IT" is not "it"
            return token.text if token.text.isupper() and len(token.text) > 1 else token.key
        return self._rules.key(token.key) if token.kind is TermKind.WORD else token.key.lower()

    def apply(self, tokens: list[Term]) -> list[Term]:
        """Return the tokens with every synonym replaced by its group's standard entry."""
        # Quoted words are meant as written.
        keys = [
            "" if token.quoted or token.text[:1] == "`" else self._key(token) for token in tokens
        ]
        changes = []
        for start, end, name in self._phrases.find(keys):
            standard = [replace(token) for token in self._standard[name]]
            # A verb is inflected on its first word, and a noun on its last.
            own = {token.key for token in standard}  # as the "paid" of "paid time off"
            edges = (tokens[start].key, tokens[end - 1].key)
            forms = (self._rules.stem(key)[1] for key in edges if key not in own)
            standard[-1].form = next(filter(None, forms), "")
            changes.append((start, end, standard))
        return spliced(tokens, changes)
