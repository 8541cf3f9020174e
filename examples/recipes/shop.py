"""The cache, the policies and the data that the recipes in this folder share."""

from semcache import Cache

cache = Cache()
cache.declare("get_order", ttl=30, reads=["orders/{order_id}"])
cache.declare("cancel_order", writes=["orders/{order_id}"])
orders = {"ann": {"7": "open"}, "bob": {"7": "shipped"}}


def caller(user):
    return {"tenant": "acme", "user": user}
