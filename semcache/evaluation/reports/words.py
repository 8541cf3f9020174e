"""How figures are worded, in the terminal and in reports."""


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
