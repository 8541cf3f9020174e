"""What every script's command line has in common: its help text, and Markdown tables as output."""

import argparse
from collections.abc import Iterable


def parser_for(module: str, description: str) -> argparse.ArgumentParser:
    """Return a parser for `python -m benchmarks.MODULE`, whose --help shows the description."""
    return argparse.ArgumentParser(
        prog=f"python -m benchmarks.{module}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def print_header(titles: list[str]) -> None:
    print_row(titles)
    print("|---" * len(titles) + "|")


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
