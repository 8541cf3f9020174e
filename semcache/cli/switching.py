"""`semcache disable` and `semcache enable`"""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semcache.cli.operating import AsJson, ConfigFile, Namespace, StoreUrl, Target, checked, report
from semcache.errors import ConfigError, StoreError
from semcache.support.words import printable

if TYPE_CHECKING:
    from semcache.operating.switches import Switch

ToolName = Annotated[str | None, typer.Argument(metavar="[TOOL]", show_default=False)]
OnlySemantic = Annotated[bool, typer.Option("--semantic", help="The semantic tier alone.")]
Everything = Annotated[bool, typer.Option("--all", help="Every tool.")]


def _command(off: bool, words: str) -> Any:
    def command(
        tool: ToolName = None,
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
        target = Target(config, store, namespace)
        switches = Switches(target.options.namespace)
        target.run(
            "the switch may not be set", lambda s, io: switches.set(io, s, tool, semantic, off)
        )
        lines = sentences(switches.in_force()) or ["Nothing is switched off."]
        if tool and tool not in target.tools and (doubt := _doubt(tool, target)):
            print(printable(f"semcache: {doubt}"), file=sys.stderr)
        about = {"namespace": target.options.namespace, "switches": as_data(switches.in_force())}
        report(as_json, about, *lines)

    command.__doc__ = words
    return command


disable = _command(True, "Stop every worker from serving a tool from the cache.")
enable = _command(
    False, "Let every worker serve a tool again, old entries too unless you purge them."
)


def _doubt(tool: str, target: Target) -> str | None:
    """A slip in the name, the namespace or the store would leave the tool on, unnoticed."""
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
    return [
        {"tool": s.tool, "semantic": s.semantic, "disabled": s.off, "since": s.at} for s in switches
    ]


def sentences(switches: "list[Switch]") -> list[str]:
    from semcache.evaluation.stats.report import moment

    def sentence(switch: "Switch") -> str:
        what = "Semantic matching" if switch.semantic else "Caching"
        whose = "every tool" if switch.tool is None else repr(switch.tool)
        state = "disabled" if switch.off else "enabled"
        return f"{what} is {state} for {whose}, since {moment(switch.at)}."

    return list(map(sentence, switches))
