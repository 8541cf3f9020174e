"""Working with the values that tools take and return.

- `codec` turns them into bytes and back, with help from `arrays`, `frames` and `zones`.
- `equality` compares two results, and `ranked` cuts a ranked list down to a smaller limit.
- `results` recognises errors and unfinished jobs, which must not be stored.
"""
