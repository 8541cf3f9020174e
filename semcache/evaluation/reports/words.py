from semcache.support.words import counted, percent, printable  # TEMPORARY

__all__ = ["counted", "percent", "printable"]
