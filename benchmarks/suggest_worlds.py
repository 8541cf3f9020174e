"""Small simulated back ends and their agents, whose true reads and writes are known.

Each world yields `(tool, args, result)` for one task, changing its state as it goes.
"""

import copy
import json
import random
import sqlite3
from pathlib import Path


class World:
    WRITES = ""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now = 0.0
        self.user = "u0"
        self.start()

    def pick(self, items):
        """Early items are the popular ones."""
        items = list(items)
        return items[int(len(items) * self.random.random() ** 2)]

    def chance(self, share):
        return self.random.random() < share

    def trace(self, calls):
        lines, session = [], 0
        while len(lines) < calls:
            session += 1
            for tool, args, result in self.task():
                self.now += self.random.expovariate(1 / 2)
                call = {"tool": tool, "args": args, "result": copy.deepcopy(result)}
                who = {"tenant": "acme", "user": self.user, "session": session}
                lines.append({**call, **who, "time": round(self.now, 2)})
        return lines[:calls]


class Airline(World):
    """A booking changes seats and a profile, and `check_in` only sounds like a read."""

    WRITES = "book_reservation cancel_reservation check_in send_certificate"

    def start(self):
        self.flights = {f"HAT{n:03}": 50 for n in range(24)}
        self.users = {f"user_{n}": {"reservations": [], "credit": 0} for n in range(20)}
        self.bookings = {}

    def task(self):
        user_id, number = self.pick(self.users), self.pick(self.flights)
        user = self.users[user_id]
        yield "get_user_details", {"user_id": user_id}, {"user_id": user_id, **user}
        if self.chance(0.3):
            yield "list_all_airports", {}, ["SFO", "JFK", "LAX"]
        route = int(number[3:]) // 4
        seats = {name: left for name, left in self.flights.items() if int(name[3:]) // 4 == route}
        yield "search_direct_flight", {"route": route}, seats
        yield "get_flight_status", {"flight_number": number}, "on time"
        if self.chance(0.15):
            code = f"R{len(self.bookings):05}"
            booking = {"reservation_id": code, "user_id": user_id, "flight_number": number}
            self.bookings[code] = booking | {"state": "open"}
            self.flights[number] -= 1
            user["reservations"].append(code)
            yield "book_reservation", {"user_id": user_id, "flight_number": number}, booking
        for code in user["reservations"][-2:]:
            booking = self.bookings[code]
            yield "get_reservation_details", {"reservation_id": code}, booking
            if self.chance(0.1):
                booking["seat"] = "12A"
                yield "check_in", {"reservation_id": code}, {"seat": "12A", "gate": "B4"}
            elif self.chance(0.05):
                booking["state"] = "cancelled"
                user["reservations"].remove(code)
                self.flights[booking["flight_number"]] += 1
                yield "cancel_reservation", {"reservation_id": code}, booking
        if self.chance(0.03):
            user["credit"] += 50
            yield "send_certificate", {"user_id": user_id, "amount": 50}, "Certificate added"


class Files(World):
    """A write changes the file and the listing of its folder."""

    WRITES = "write_file move_file"

    def start(self):
        self.files = {f"/src/d{n % 6}/f{n}.py": "v0" for n in range(36)}

    def task(self):
        path = self.pick(self.files)
        folder = path.rpartition("/")[0]
        inside = {name: len(text) for name, text in self.files.items() if name.startswith(folder)}
        yield "list_directory", {"path": folder}, inside
        yield "read_file", {"path": path}, self.files[path]
        if self.chance(0.2):
            found = sorted(name for name, text in self.files.items() if len(text) % 2)
            yield "grep", {"pattern": "x"}, found
        if self.chance(0.15):
            self.files[path] += "x"
            yield "write_file", {"path": path, "content": self.files[path]}, "ok"
        elif self.chance(0.03):
            target = f"/src/d{self.random.randrange(6)}/m{int(self.now)}.py"
            self.files[target] = self.files.pop(path)
            yield "move_file", {"source": path, "destination": target}, "ok"


class Chat(World):
    """Camel case. Each user has a draft, and `getOrCreateChannel` repeats its result."""

    WRITES = "postMessage saveDraft getOrCreateChannel setPresence"

    def start(self):
        self.channels = {f"room-{n}": [] for n in range(8)}
        self.drafts = {f"u{n}": f"hello from u{n}" for n in range(4)}

    def task(self):
        self.user, channel = self.pick(self.drafts), self.pick(self.channels)
        yield "listChannels", {}, list(self.channels)
        yield "readChannelMessages", {"channel": channel}, self.channels[channel][-5:]
        yield "getDraft", {}, self.drafts[self.user]
        yield "setPresence", {"state": "online"}, {"state": "online"}
        if self.chance(0.2):
            body = f"note {int(self.now)}"
            self.channels[channel].append(body)
            yield "postMessage", {"channel": channel, "body": body}, None
        if self.chance(0.1):
            self.drafts[self.user] = f"draft {int(self.now)}"
            yield "saveDraft", {"text": self.drafts[self.user]}, "saved"
        if self.chance(0.1):
            name = f"room-{int(self.now)}" if self.chance(0.1) else channel
            self.channels.setdefault(name, [])
            yield "getOrCreateChannel", {"name": name}, {"name": name}


class Tickets(World):
    """Noun first. Closing a ticket changes a customer whom only its result names."""

    WRITES = "desk.ticket_close desk.ticket_reopen desk.queue_get_next"

    def start(self):
        self.tickets = {
            f"T{n}": {"ticket_id": f"T{n}", "customer_id": f"C{n % 25}", "open": True}
            for n in range(75)
        }
        self.queue = 10**6

    def customer(self, name):
        count = sum(t["open"] for t in self.tickets.values() if t["customer_id"] == name)
        return json.dumps({"customer_id": name, "open_tickets": count})

    def task(self):
        name = self.pick(self.tickets)
        ticket, trace = self.tickets[name], f"{self.random.getrandbits(64):016x}"
        owner = ticket["customer_id"]
        yield "desk.ticket_get", {"ticket_id": name, "trace_id": trace}, json.dumps(ticket)
        yield "desk.customer_get", {"customer_id": owner}, self.customer(owner)
        if self.chance(0.3):
            question = f"how do I fix problem {self.pick(range(12))}"
            found = "Error: the index is busy" if self.chance(0.05) else question[-9:]
            yield "desk.article_search", {"question": question}, found
        if self.chance(0.2):
            ticket["open"] = not ticket["open"]
            tool = "desk.ticket_reopen" if ticket["open"] else "desk.ticket_close"
            yield tool, {"ticket_id": name}, json.dumps(ticket)
        if self.chance(0.1):
            self.queue -= 1
            yield "desk.queue_get_next", {}, {"position": self.queue}
        if self.chance(0.3):
            yield "desk.queue_get_length", {}, self.queue


class Sql(World):
    """One tool both reads and writes."""

    WRITES = ""

    def start(self):
        self.database = sqlite3.connect(":memory:")
        for table in ("stock", "prices", "cities", "totals"):
            self.database.execute(f"CREATE TABLE {table} (id, n)")
            self.database.executemany(f"INSERT INTO {table} VALUES (?, 0)", zip(range(8)))

    def task(self):
        table, row = self.pick(["cities", "prices", "totals", "stock"]), self.pick(range(8))
        text = f"SELECT n FROM {table} WHERE id = {row}"
        if table == "stock" and self.chance(0.4):
            text = f"UPDATE stock SET n = n + 1 WHERE id = {row}"
        yield "run_query", {"sql": text}, self.database.execute(text).fetchall()


class Market(World):
    """Results that change by themselves: quickly, slowly, at each call and at random."""

    WRITES = "add_note"

    def start(self):
        self.notes = 0

    def task(self):
        symbol = self.pick(["AAA", "BBB", "CCC", "DDD"])
        offset = ord(symbol[0]) * 431
        yield "get_quote", {"symbol": symbol}, int((self.now + offset) // 900)
        yield "get_company", {"symbol": symbol}, f"{symbol} Inc"
        if self.chance(0.3):
            yield "get_current_time", {}, self.now
        if self.chance(0.2):
            yield "get_tip", {}, self.pick(["buy", "sell", "hold"])
        if self.chance(0.3):
            self.notes += 1
            yield "add_note", {"text": f"note {self.notes}"}, {"id": self.notes}


class Opaque(Airline):
    """Names that say nothing."""

    WRITES = " ".join(f"op_{sum(map(ord, name))}" for name in Airline.WRITES.split())

    def task(self):
        for tool, args, result in super().task():
            yield f"op_{sum(map(ord, tool))}", args, result


WORLDS = {w.__name__.lower(): w for w in (Airline, Files, Chat, Tickets, Sql, Market, Opaque)}


def save(lines, path):
    Path(path).write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")
    return path
