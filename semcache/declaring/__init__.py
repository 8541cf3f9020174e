"""From a decorator or a config table to a checked tool."""
