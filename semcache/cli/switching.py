"""`semcache disable` and `semcache enable`: switch caching off and on for all workers."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semcache.cli.operating import ConfigFile, Namespace, StoreUrl, TargetStore, checked, report
from semcache.cli.shared import AsJson
from semcache.errors import ConfigError, StoreError
from semcache.support.words import printable

if TYPE_CHECKING:
    from semcache.operating.switches import Switch

ToolArgument = Annotated[str | None, typer.Argument(metavar="[TOOL]", show_default=False)]
OnlySemantic = Annotated[
    bool, typer.Option("--semantic", help="Switch only semantic matching, and leave exact hits.")
]
Everything = Annotated[bool, typer.Option("--all", help="Switch every tool.")]


def _command(*, off: bool, help_text: str) -> Any:
    """Make one of the two commands, which take the same options."""

    def command(
        tool: ToolArgument = None,
        semantic: OnlySemantic = False,
        everything: Everything = False,
        config: ConfigFile = None,
        store: StoreUrl = None,
        namespace: Namespace = None,
        as_json: AsJson = False,
    ) -> None:
        from semcache.operating.switches import Switches

        if everything == (tool is not None):
            raise ConfigError("name a tool, or else give --all")
        tool = tool if tool is None else checked("the tool's name", tool)
        target = TargetStore(config, store, namespace)
        switches = Switches(target.options.namespace)
        target.run(
            "the switch may not be set", lambda s, io: switches.set(io, s, tool, semantic, off)
        )
        lines = sentences(switches.in_force()) or ["Nothing is switched off."]
        if tool and tool not in target.tools and (doubt := _doubt(tool, target)):
            print(printable(f"semcache: {doubt}"), file=sys.stderr)
        about = {"namespace": target.options.namespace, "switches": as_data(switches.in_force())}
        report(as_json, about, *lines)

    command.__doc__ = help_text
    return command


disable = _command(off=True, help_text="Stop every worker from serving a tool from the cache.")
enable = _command(
    off=False,
    help_text="Let every worker serve a tool again, with its old entries unless you purged them.",
)


def _doubt(tool: str, target: TargetStore) -> str | None:
    """Return a warning if no worker is known to call this tool.

    A slip in the name, the namespace or the store would leave the real tool on, unnoticed.
    """
    from semcache.operating.counts import tools_lately
    from semcache.support.validation import suggestion

    known, namespace = set(target.tools), target.options.namespace
    with contextlib.suppress(StoreError):  # the switch is set all the same
        known |= target.run("", lambda store, io: tools_lately(io, store, namespace))
    if not known:
        return "no worker has reported here lately; check the store and --namespace"
    words = f"no worker has reported a call of {tool!r} lately{suggestion(tool, sorted(known))}"
    return None if tool in known else words


def as_data(switches: "list[Switch]") -> list[dict[str, Any]]:
    """Return the switches as `--json` prints them."""
    return [
        {"tool": s.tool, "semantic": s.semantic, "disabled": s.off, "since": s.at} for s in switches
    ]


def sentences(switches: "list[Switch]") -> list[str]:
    """Return a sentence about each switch."""
    from semcache.evaluation.stats.summary import moment

    def sentence(switch: "Switch") -> str:
        what = "Semantic matching" if switch.semantic else "Caching"
        whose = "every tool" if switch.tool is None else repr(switch.tool)
        state = "disabled" if switch.off else "enabled"
        return f"{what} is {state} for {whose}, since {moment(switch.at)}."

    return list(map(sentence, switches))
