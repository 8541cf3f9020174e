from tests.servers import PATIENT
from tests.stores.write_cost import commands_of_a_write, fill, result_writer


def test_a_result_named_write_runs_the_same_commands_at_any_size(server):
    cache, write = result_writer(server.url + PATIENT)
    counts = []
    with cache:
        for size in (10, 5000):
            fill(server.client, cache, size)
            counts.append(commands_of_a_write(server.client, write))
        assert server.client.dbsize() > 5000
        assert cache.call("list_orders", {}, lambda: None) is not None, "the entries were dropped"
    assert counts[0] == counts[1] > 0
