"""The normal form in which a text field is compared and embedded."""

import re
import unicodedata

# Part of the model signature: raise it when `normalise` changes.
NORMALISATION_VERSION = "2"

# NFKC would turn x² into x2 and ① into 1, so only width and ligature forms are folded.
_WIDTH_FORMS = re.compile("[\uff01-\uffee\ufb00-\ufb06]+")
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("‘’", "'"),
        **dict.fromkeys("“”„", '"'),
        **dict.fromkeys("‐‑–−", "-"),
        **dict.fromkeys("\u00ad\u200b\u2060\ufeff"),
        "…": "...",
    }
)
# Sorting combining marks takes quadratic time, so a run that no language has is left as it is.
_PILE_OF_MARKS = re.compile(r"([^\w\x00-\x7f]{32,})")
_RANGE_DASH = re.compile(r"--(?<=\d --)(?= \d)")  # a typed en dash
_CLOSING = ".?!。؟। "
# These four recognise closing punctuation that belongs to the request; see `normalise`.
_MEANINGFUL_MARK = re.compile(
    r"(?:(?<=[\d)])|(?<=\b[a-z]))!+|(?<=[$*/\\])[.?!]+| (?:\.\.|\?[?.]|![!.])(?![.?!])"
)
_NAMES_A_MARK = re.compile(r"\b(?:by|vs|and|or|the|operator|symbol|character|escape|meaning of)$")
_LONE_MARK = re.compile(r" [.?!]+")
_HAS_MACROS = re.compile(r"\b(?:rust|ruby|macro) ", re.IGNORECASE)


def normalise(text: str) -> str:
    """Fold Unicode form, spacing and closing punctuation, and keep every other difference."""
    if not text.isascii():
        text = _WIDTH_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
        parts = _PILE_OF_MARKS.split(text.translate(_TYPOGRAPHY))
        parts[::2] = [unicodedata.normalize("NFC", part) for part in parts[::2]]
        text = "".join(parts)
    text = " ".join(text.split())
    if "--" in text:
        text = _RANGE_DASH.sub("-", text)
    bare = text.rstrip(_CLOSING)
    if not bare or bare == text:
        return text
    # The marks of "5!", "$?", "cd ..", "the operator ?" and Rust's "vec!" are part of the request.
    meaningful = _MEANINGFUL_MARK.match(text, len(bare))
    if not meaningful and _NAMES_A_MARK.search(bare[-12:]):
        meaningful = _LONE_MARK.match(text, len(bare))
    if meaningful:
        return bare + meaningful[0]
    return bare + "!" if text[len(bare)] == "!" and _HAS_MACROS.search(bare) else bare
