"""Noticing a time-out that has been turned into an error's text."""

import re

_WORDS = re.compile(r"timed?[ _-]?out|deadline|cancell?ed", re.IGNORECASE)


def says_timed_out(error: object) -> bool:
    return bool(_WORDS.search(str(error)))
