"""The semantic tier. Its heavy libraries load on first use."""
