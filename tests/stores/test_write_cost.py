from benchmarks.write_cost import measure, result_writer
from tests.servers import PATIENT


def test_a_result_named_write_runs_the_same_commands_at_any_size(server):
    cache, write = result_writer(server.url + PATIENT)
    with cache:
        small, large = (measure(server.client, cache, write, size, 1) for size in (10, 5000))
    assert large["keys"] > 5000
    assert small["commands"] == large["commands"] > 0
    assert large["entries_kept"]
