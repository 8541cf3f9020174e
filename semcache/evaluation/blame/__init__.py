"""Works out which write changed the result of a read. `suggest` and `replay` both ask it."""
