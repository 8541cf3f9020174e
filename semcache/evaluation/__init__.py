"""Tools that measure the cache offline, each behind the command of the same name.

`suggest`, `replay`, `calibrate`, `check`, `explain`, `compare`, `stats` and `demo` are the jobs.
They share `traces`, which reads recorded calls, `blame`, which finds the write that changed a
result, and `reports`, which renders HTML.
"""
