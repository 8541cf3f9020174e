"""Does replay blame the right write? Each write's paths are left out of a sound policy in turn.

python -m benchmarks.quality.blame TRACE CONFIG
"""

import argparse
from dataclasses import replace

from semcache.declaring.config import Config, load_config
from semcache.evaluation.replay.player import play
from semcache.evaluation.replay.stale_hits import blame
from semcache.evaluation.traces.reading import read_trace
from semcache.policy import Policy


def changed(config: Config, tool: str, key: str, value: object) -> Config:
    settings = {**config.tools.get(tool, Policy()).given(), key: value}
    return replace(config, tools={**config.tools, tool: Policy.of(tool, settings)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("config")
    options = parser.parse_args()
    records, sound = read_trace(options.trace), load_config(options.config)
    before = play(records, sound).total
    print(f"The policy as given: {before.hits} hits, {before.wrong} stale\n")
    print("| Write left out | Stale | Blamed on it | With the lines added: hits | stale |")
    print("|---" * 5 + "|")
    for write in [name for name, policy in sound.tools.items() if policy.writes]:
        config = changed(sound, write, "writes", [])
        player = play(records, config)
        if player.total.wrong > before.wrong:
            groups = blame(player.played, config)
            for setting in [setting for group in groups for setting in group.remedy]:
                config = changed(config, setting.tool, setting.key, setting.value)
            named = sum(group.stale for group in groups if group.write == write)
            after = play(records, config).total
            print(f"| {write} | {player.total.wrong} | {named} | {after.hits} | {after.wrong} |")


if __name__ == "__main__":
    main()
