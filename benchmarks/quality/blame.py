"""Check that `semcache replay` blames the right write for stale hits.

Starting from a sound config, each write's resources are left out in turn. Where that causes stale
hits, it counts those that replay blames on this write. It then applies the remedy that replay
offers, and plays the trace again.
"""

from dataclasses import replace

from benchmarks.commands import parser_for, print_header, print_row
from semcache.declaring.config import Config, load_config
from semcache.evaluation.replay.player import play
from semcache.evaluation.replay.stale_hits import blame
from semcache.evaluation.traces.reading import read_trace
from semcache.policy import Policy


def changed(config: Config, tool: str, key: str, value: object) -> Config:
    """Return a copy of the config with one setting of one tool replaced."""
    settings = {**config.tools.get(tool, Policy()).given(), key: value}
    return replace(config, tools={**config.tools, tool: Policy.of(tool, settings)})


def main() -> None:
    parser = parser_for("quality.blame", __doc__)
    parser.add_argument("trace")
    parser.add_argument("config")
    options = parser.parse_args()
    records, sound = read_trace(options.trace), load_config(options.config)
    before = play(records, sound).total
    print(f"The policy as given: {before.hits} hits, {before.wrong} stale\n")
    print_header(["Write left out", "Stale", "Blamed on it", "With the remedy: hits", "stale"])
    for write in [name for name, policy in sound.tools.items() if policy.writes]:
        config = changed(sound, write, "writes", [])
        player = play(records, config)
        if player.total.wrong > before.wrong:
            groups = blame(player.played, config)
            for setting in [setting for group in groups for setting in group.remedy]:
                config = changed(config, setting.tool, setting.key, setting.value)
            named = sum(group.stale for group in groups if group.write == write)
            after = play(records, config).total
            print_row([write, player.total.wrong, named, after.hits, after.wrong])


if __name__ == "__main__":
    main()
