"""One call, and what became of it: the data that the flows pass forward."""
