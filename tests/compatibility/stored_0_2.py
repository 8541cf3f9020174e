"""What release 0.2 stores beyond the program of `stored`, for every later release to open.

python -m tests.compatibility.stored 0.2/base
python -m tests.compatibility.stored_0_2
"""

import numpy as np

from semcache import Cache
from tests.compatibility.stored import HERE, NOW, TTL

FOLDER = HERE / "0.2"
ARRAY = np.array([[1, 2]], np.int16)


def opened(folder, version="a", **options):
    url = f"sqlite:///{folder}/features.sqlite"
    cache = Cache(url, clock=lambda: NOW, tenant="acme", user="ann", **options)
    cache.declare("ticket", ttl=TTL, reads=["customers/{@result.customer}"])
    cache.declare("page", ttl=TTL, reads=["pages/{url}"], probe=lambda arguments: version)
    cache.declare("array", ttl=TTL, reads=[])
    cache.declare("off", ttl=TTL)
    return cache


STEPS = [("ticket", {"id": 1}), ("page", {"url": "a/b/c"}), ("array", {})]
RESULTS = {"ticket": {"customer": 7}, "page": "text", "array": ARRAY}

if __name__ == "__main__":
    with opened(FOLDER, record=FOLDER / "calls.jsonl") as cache:
        cache.plan(STEPS, lambda name, arguments: RESULTS[name])
        cache.disable("off")
