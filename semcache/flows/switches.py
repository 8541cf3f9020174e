"""Which tools are switched off."""


class Switches:
    def __init__(self) -> None:
        self.any = False  # all that a hit looks at while nothing is off

    def off(self, tool: str) -> bool:
        return False

    def semantic_off(self, tool: str) -> bool:
        return False
