"""The normal form in which a text field is compared and embedded."""

import re
import unicodedata

NORMALISATION_VERSION = "1"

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
_CLOSING = ".?!。؟। "
_MEANINGFUL_MARK = re.compile(
    r"(?:(?<=[\d)])|(?<=\b[a-z]))!+|(?<=[$*/\\])[.?!]+| \.\.(?!\.)|(?<=\bby) [.?!]"
)


def normalise(text: str) -> str:
    """Fold Unicode form, spacing and closing punctuation, and keep every other difference."""
    text = _WIDTH_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = " ".join(unicodedata.normalize("NFC", text.translate(_TYPOGRAPHY)).split())
    bare = text.rstrip(_CLOSING)
    if not bare:
        return text
    # The marks of "5!", "$?" and "cd .." are part of what is asked.
    meaningful = _MEANINGFUL_MARK.match(text, len(bare))
    return bare + meaningful[0] if meaningful else bare
