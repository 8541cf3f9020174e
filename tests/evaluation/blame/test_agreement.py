"""`suggest` and `replay` blame the same writes for the changes in one trace."""

from dataclasses import replace

import pytest

from benchmarks.fixtures.worlds import WORLDS, save
from semcache.evaluation.replay import replay
from semcache.evaluation.suggest import suggest

# Each write, and the reads that it truly changes.
TRUTH = {
    "airline": {
        "book_reservation": {"get_user_details", "search_direct_flight"},
        "cancel_reservation": {"get_user_details", "search_direct_flight"},
        "check_in": {"get_reservation_details"},
        "send_certificate": {"get_user_details"},
    },
    "chat": {
        "getOrCreateChannel": {"listChannels"},
        "postMessage": {"readChannelMessages"},
        "saveDraft": {"getDraft"},
    },
    "files": {
        "move_file": {"grep", "list_directory"},
        "write_file": {"grep", "list_directory", "read_file"},
    },
    "sql": {"run_query": {"run_query"}},
}


def with_no_invalidation(config):
    tools = {
        name: policy.model_copy(update={"writes": ()})
        if policy.kind == "write" or policy.read_if
        else policy
        for name, policy in config.tools.items()
    }
    return replace(config, tools=tools)


@pytest.mark.parametrize("world", TRUTH)
def test_both_commands_name_the_same_writes(world, tmp_path):
    trace = save(WORLDS[world](0).trace(1200), tmp_path / "calls.jsonl")
    suggested = suggest(trace)
    replayed = replay(trace, with_no_invalidation(suggested.config))

    by_suggest = {(reach.write, reach.read) for reach in suggested.draft.reaches if reach.changes}
    by_replay = {(group.write, group.tool) for group in replayed.blame}
    true = {(write, read) for write, reads in TRUTH[world].items() for read in reads}
    assert by_suggest == by_replay == true
