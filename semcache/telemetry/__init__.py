"""Building events and delivering them."""
