"""The other caches that semcache is timed against, set up as their users would set them up.

Those of the `bench` extra are imported on use, so that --help works without them.
"""

import copy

import cachetools

# 825 bytes as JSON.
ORDER = {
    "order_id": "#W4923227",
    "user_id": "customer_6490",
    "status": "pending",
    "address": {"street": "710 Sunset Drive, Suite 176", "city": "Phoenix", "zip": "85034"},
    "items": [
        {
            "name": name,
            "product_id": f"476886937{index}",
            "item_id": f"775190525{index}",
            "price": 321.18 + index,
            "options": {"color": "red", "size": "medium", "material": "steel"},
        }
        for index, name in enumerate(["Speaker", "Desk lamp", "Kettle", "Backpack"])
    ],
    "payments": [{"amount": 1290.72}],
}


def get_order(order_id: str, verbose: bool = False):
    return ORDER


async def aget_order(order_id: str, verbose: bool = False):
    return ORDER


def with_cachetools():
    """cachetools shares one object between callers, so a private copy takes a deep copy."""
    cached = cachetools.cached(cachetools.TTLCache(1000, 3600))(get_order)
    return lambda order_id: copy.deepcopy(cached(order_id))


def with_diskcache(folder):
    import diskcache

    return diskcache.Cache(folder).memoize(expire=3600)(get_order)


def with_cashews(url):
    import cashews

    cache = cashews.Cache()
    # Pickling is what makes its memory back end return a private copy.
    cache.setup(url, pickle_type="default")
    return cache(ttl=3600)(aget_order)


def with_gptcache(model, folder):
    """Return GPTCache's `put` and `get` over SQLite and FAISS, embedding with `model`."""
    from gptcache import Cache
    from gptcache.adapter import api
    from gptcache.manager import manager_factory
    from gptcache.processor.pre import get_prompt
    from gptcache.similarity_evaluation import SearchDistanceEvaluation

    cache = Cache()
    cache.init(
        pre_embedding_func=get_prompt,
        embedding_func=lambda text, **_: model.encode(text, normalize_embeddings=True),
        data_manager=manager_factory(
            "sqlite,faiss", str(folder), max_size=10_000, vector_params={"dimension": 384}
        ),
        similarity_evaluation=SearchDistanceEvaluation(),
    )
    return (
        lambda text, result: api.put(text, result, cache_obj=cache),
        lambda text: api.get(text, cache_obj=cache),
    )
