"""A support agent makes seven tool calls. semcache runs five; a memo runs four and is wrong.

Run it with `python examples/tickets.py`.
"""

import functools

from semcache import Cache


class Helpdesk:
    """The back end. It logs the calls that reach it."""

    def __init__(self):
        self.calls = []
        self.statuses = {101: "open", 102: "open", 103: "open"}

    def list_tickets(self):
        self.calls.append("list_tickets")
        return [{"id": ticket_id, "customer_id": "c7"} for ticket_id in self.statuses]

    def get_customer(self, customer_id):
        self.calls.append("get_customer")
        return {"id": customer_id, "plan": "business"}

    def get_ticket(self, ticket_id):
        self.calls.append("get_ticket")
        return {"id": ticket_id, "status": self.statuses[ticket_id]}

    def close_ticket(self, ticket_id):
        self.calls.append("close_ticket")
        self.statuses[ticket_id] = "closed"


def agent(list_tickets, get_customer, get_ticket, close_ticket):
    """The calls that a model makes for "check who is waiting, and close the first ticket"."""
    tickets = list_tickets()
    for ticket in tickets:
        get_customer(ticket["customer_id"])
    first = tickets[0]["id"]
    if get_ticket(first)["status"] == "open":
        close_ticket(first)
    return f"ticket {first} is {get_ticket(first)['status']}"


def with_no_cache(desk):
    return agent(desk.list_tickets, desk.get_customer, desk.get_ticket, desk.close_ticket)


def with_a_memo(desk):
    reads = map(functools.cache, (desk.list_tickets, desk.get_customer, desk.get_ticket))
    return agent(*reads, desk.close_ticket)


def with_semcache(desk):
    cache = Cache()
    tools = (
        cache.read(ttl=60, reads=["tickets"])(desk.list_tickets),
        cache.read(ttl=300, reads=["customers/{customer_id}"])(desk.get_customer),
        cache.read(ttl=60, reads=["tickets/{ticket_id}"])(desk.get_ticket),
        cache.write(writes=["tickets/{ticket_id}"])(desk.close_ticket),
    )
    with cache.session(tenant="acme", user="u42"):
        return agent(*tools)


def main():
    ways = {"no cache": with_no_cache, "memo": with_a_memo, "semcache": with_semcache}
    for name, run in ways.items():
        desk = Helpdesk()
        answer = run(desk)
        verdict = "right" if answer.endswith(desk.statuses[101]) else "WRONG"
        print(f"{name:8}  {len(desk.calls)} calls  {answer} ({verdict})")


if __name__ == "__main__":
    main()
