"""Hit rates and error rates on recorded and simulated traffic."""
