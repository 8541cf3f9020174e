"""What ends an entry: resources, lifetimes, and what a running read depends on."""
