from semcache.calls.call import NO_CHECK, Check, WriteCall  # TEMPORARY

Call = WriteCall
__all__ = ["NO_CHECK", "Call", "Check"]
