"""Works out which write changed the result of a read. `suggest` and `replay` both ask it.

The modules, in the order in which they are used:

- `calls` numbers the recorded calls, and groups them by tool.
- `windows` pairs each read with the next identical one. The result either held or changed.
- `links` finds the fields by which a write and a read name the same entity, such as an order.
- `kinship` says how related two tools sound, from what `names` reads in their names.
- `suspects` shares out each change among the writes in its window, by the model in `noisy_or`.
- `culprits` names one suspect for each change, if the evidence against it is strong enough.

`suggest` stops at the suspects, since a needless invalidation costs only a miss. `replay` goes on
to the culprits, since it tells a person which write to mend.
"""
