"""Reads what the name of a tool or an argument says, in any naming convention.

`shop.getOrderByEmail` has the service "shop", the reading verb "get" and the subject "order".
"""

import functools
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Literal, NamedTuple


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Verbs that mean a read.
_READS = _set(
    """get list search find lookup fetch read describe retrieve query view inspect browse grep glob
    ls cat stat calculate calc compute"""
)
# Often a read, but `check_in`, `show_alert` and `bump_count` are not.
_MAYBE_READS = _set(
    """check show look count is has can does exists info information detail details status history
    stats statistics summary total average forecast tree diff preview estimate compare summarize
    translate convert validate whoami metadata overview balance price weather availability
    profile logs calculator finder"""
)
# Verbs that make, change or remove their object.
_EDITS = _set(
    """create add insert append prepend put update upsert modify edit change patch replace rename
    move delete del remove rm drop destroy erase purge clear truncate reset set unset write save
    cancel send post toggle"""
)
# Verbs that mean a write.
_WRITES = _EDITS - {"post"} | _set(
    """submit publish unpublish notify invite reserve pay buy sell withdraw approve reject
    deny accept decline assign unassign enable disable toggle activate deactivate suspend resume
    restart reboot stop kill terminate revoke unlock mark acknowledge ack increment incr decrement
    decr pop dequeue enqueue consume acquire allocate generate make mkdir register unregister
    subscribe unsubscribe upload apply restore revert rollback attach detach connect disconnect
    join leave kick ban mute follow unfollow confirm resolve reopen escalate rotate renew refresh
    rebuild reindex sync flush evict expire invalidate login logout checkin checkout bump take
    redeem provision install uninstall migrate initiate init configure adjust manage signup
    signin signout resize impersonate"""
)
# A verb in `order_pizza`, and a noun in `get_order` and `order_search`.
_NOUNS_OR_WRITES = _set(
    """order book post schedule transfer refund return exchange email mail message comment reply
    share charge deposit purchase issue file record log store archive commit pull release build
    grant tag label flag vote rate review report place call request process claim pin bid trade
    link track alert draft fund credit debit"""
)
# Mostly verbs, though nouns in `get_start_date` and `list_open_issues`.
_ACTIONS = _set(
    """forward push merge deploy start end open close lock copy import export like ship run execute
    exec invoke trigger hold block sign print upgrade verify reschedule rebook amend correct fix
    override overwrite raise lower reduce increase decrease switch turn touch mv cp cd chdir use
    select choose index ingest scale pause retry restock complete finish abort launch spawn play
    click press fill hover drag scroll swipe tap navigate goto wait sleep poll watch listen receive
    ask elicit enroll back"""
)
_MAYBE_WRITES = _NOUNS_OR_WRITES | _ACTIONS
# These words for a read also name things and services, as in `compute_instances_start`.
_ALSO_NOUNS = _set("list search query view browse lookup compute stat")
_OFTEN_NOUNS = _set("order file book issue message email build release process transfer refund")
# Subjects that are new at each call.
_LIVE = _set("time now today clock datetime timestamp random uuid")
# Signs that a read changes something: a verb in `_TAKES` with a word of the next two sets, as in
# `get_next_page` and `fetch_token`, or any word for asking a person.
_TAKES = _set("get fetch read retrieve check view browse")
_USED_UP = _set("next previous prev more new unread unseen")
_HANDED_OUT = _set("token lock lease nonce otp totp captcha")
_FROM_A_PERSON = _set("human approval confirmation consent clarification stdin")
# A last word, and other words beside which it names something that each call changes.
_CHANGED_BY_READING = (
    (_set("code pin password"), _set("verification auth security sms fa mfa otp totp one")),
    (_set("message job task item event"), _set("queue")),
    (_set("output stdout stderr"), _set("process terminal shell bash console command task pid")),
    (_set("input permission answer response feedback choice decision"), _set("user prompt")),
)
_SERVER_CURSORS = {("cursor", "id"), ("scroll", "id"), ("iterator", "id")}
# Verbs that change what later calls are about, and the things that they switch.
_SWITCHES = _set("switch impersonate login logout signin signout cd chdir")
_CONTEXTS = _set(
    """account workspace project org organization tenant team database db schema profile context
    region branch directory environment user role tab page"""
)
# What a tool that both reads and writes is called.
DISPATCHES = _set("run execute exec invoke call request manage process make send")
# Small words that give a name its structure.
_JOINS = _set("and or then")
_PREPOSITIONS = _set("by for of in from to with at on per")
_PARTICLES = _set("in out off into")
# Last words of a field that holds a path, or an id.
_PATHS = _set("path filepath filename dir directory folder")
_IDS = _PATHS | _set("id uuid key sku slug url")
# Words for an argument that holds something to run.
_COMMANDS = _set("command cmd script statement")
_CODE = _COMMANDS | _set("bash shell sh terminal python repl eval code sql")
# These say nothing of what a tool is about.
_EMPTY = _set(
    """a an the all my me id name tool mcp api function detail info information data result value
    type item count total new current n v number text string arg input"""
)

Verb = Literal["read", "maybe read", "maybe write", "write", "none"]


class ParsedName(NamedTuple):
    """What a tool's name says that it does, and to what."""

    verb: Verb
    word: str  # the one that decided
    nouns: frozenset[str]
    subject: tuple[str, ...]  # "order" in `shop.get_order_by_email`


@functools.lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words: "getHTTPStatus" gives "get", "http" and "status"."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name[:200])
    return tuple(re.findall(r"[^\W\d_]+", spaced.lower()))


def singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return f"{word[:-3]}y"
    return re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x))es$|(?<=..[^sui])s$", "", word)


def plural(word: str) -> str:
    if word.endswith("s") or not word.isascii():
        return word
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(x|[cs]h)$", r"\1e", word)) + "s"


def nouns(found: Iterable[str]) -> list[str]:
    """Return the words that say what something is about, in the singular."""
    skipped = _EMPTY, _PREPOSITIONS, _JOINS, _READS, _WRITES
    stems = (singular(word) for word in found if len(word) > 1)
    return [stem for stem in stems if not any(stem in skip for skip in skipped)]


def is_id(field: str) -> bool:
    """Return True if a field is named like an identifier, as `order_id` and `path` are."""
    return not _IDS.isdisjoint(map(singular, words(field)[-1:]))


def is_path(field: str) -> bool:
    """Return True if a field is named like the path of a file or folder."""
    return not _PATHS.isdisjoint(map(singular, words(field)[-1:]))


def writing_words(name: str) -> set[str]:
    """Return the words in a name that may mean a write."""
    return set(words(name)) & (_WRITES | _MAYBE_WRITES)


@functools.lru_cache(maxsize=8192)
def parse(name: str) -> ParsedName:
    """Find the verb, the nouns and the subject in a tool's name."""
    found = words(name)
    verb, at = _verb(found, len(words(service(name))))
    before, after = found[: max(at, 0)], found[at + 1 :]
    if verb == "maybe read" and not after:  # `order_status` is about both words
        before = found
    cut = next((i for i, word in enumerate(after) if i and word in _PREPOSITIONS), len(after))
    subject = nouns(after[:cut]) or nouns(before[len(words(service(name))) :]) or nouns(before)
    about = nouns(found if verb == "maybe write" else (*before, *after))
    return ParsedName(verb, found[at] if at >= 0 else "", frozenset(about), tuple(subject))


def _verb(found: tuple[str, ...], own: int) -> tuple[Verb, int]:
    """Return what the words say that a tool does, and the place of the word that decides, or -1.

    The words before place `own` name a service.
    """

    def first(among: frozenset[str], start: int = 0) -> int:
        return next((at for at in range(start, len(found)) if found[at] in among), -1)

    if found[:1] in (("can",), ("is",), ("has",)) and first(_JOINS) < 0:  # `can_send` only asks
        return "maybe read", 0
    if (at := first(_WRITES)) >= 0:
        return "write", at
    read, maybe, acts = first(_READS, own), first(_MAYBE_READS, own), first(_MAYBE_WRITES)
    join = first(_JOINS)
    if 0 <= first(_PREPOSITIONS) < maybe:  # `group_by_status` is about something else
        maybe = -1
    if 0 <= join < len(found) - 1:
        if found[join + 1] in _MAYBE_WRITES:  # `find_and_book`
            return "write", join + 1
        # What is joined to a verb is a verb, known or not: `find_and_requeue`.
        if join - 1 in (read, maybe) and join and found[join + 1] not in _READS | _MAYBE_READS:
            return "maybe write", join + 1
    if (action := first(_ACTIONS, own)) >= 0 and _outweighs(found, action, read):
        return "maybe write", action
    if read >= 0:  # `book_search` reads, but `post_view` and `log_query` may not
        if 0 <= acts < read and found[read] in ("view", "read", "query"):
            return "maybe write", acts
        # `list_property` may put one up for sale.
        lists_one = found[read] == "list" and all(singular(w) == w for w in found[read + 1 :])
        return "maybe read" if lists_one and read < len(found) - 1 else "read", read
    if maybe >= 0 and found[maybe] == "check" and _PARTICLES & set(found[maybe + 1 : maybe + 2]):
        return "write", maybe
    if acts >= 0 and not 0 <= maybe < acts:
        return "maybe write", acts
    return ("maybe read", maybe) if maybe >= 0 else ("none", -1)


def _outweighs(found: tuple[str, ...], action: int, read: int) -> bool:
    """Return True if the word at `action` is more likely the verb than the one at `read`."""
    if action < read:  # `click_and_get_text`
        return True
    if read < 0 or found[read] not in _ALSO_NOUNS:
        return False
    describes_many = action < len(found) - 1 and singular(found[-1]) != found[-1]
    return not (describes_many and (found[read] == "list" or found[action] == "open"))


def is_stateful(name: str, arguments: Iterable[str]) -> bool:
    """Return True if a call asks a person, moves a cursor or uses something up.

    Such a call may have a reading verb and repeat its result, and must run all the same.
    """
    found, taken = words(name), [words(argument) for argument in arguments]
    if _FROM_A_PERSON & set(found) or _SERVER_CURSORS & set(taken):
        return True
    parsed = parse(name)
    if found[-1:] == ("count",) or not (parsed.word in _TAKES or parsed.verb == "none"):
        return False
    last, around = set(map(singular, found[-1:])), set(found).union(*taken)
    return bool(_USED_UP & set(found) or _HANDED_OUT & set(found[-1:])) or any(
        last & things and around & signs for things, signs in _CHANGED_BY_READING
    )


def switches_context(name: str) -> bool:
    """Return True if it changes what later calls are about, as `use_account` and `cd` do."""
    found = words(name)
    chooses = bool({"use", "select", "choose", "activate", "active", "current"} & set(found))
    return parse(name).word in _SWITCHES or (chooses and not _CONTEXTS.isdisjoint(found[-2:]))


def is_listing(name: str, arguments: Iterable[str]) -> bool:
    """Return True if a name is all nouns, as in `jobs_by_state` and `job_events(job_id)`."""
    found = words(name)[len(words(service(name))) :]
    if len(found) < 2 or _JOINS & set(found):
        return False
    if found[1] in _PREPOSITIONS - {"to"}:
        return singular(found[0]) != found[0]
    owners = [nouns(words(argument)) for argument in arguments]
    return len(found) == 2 and owners == [[found[0]]] and singular(found[1]) != found[1]


def could_be_nouns(name: str) -> bool:
    """Return True if the first word may be a noun and not a verb, as in `order_status`."""
    return parse(name).word in _OFTEN_NOUNS and words(name)[-1] in _MAYBE_READS


def ends_like_a_read(name: str) -> bool:
    """Return True for a name such as `issue_read`, whose "issue" is likely a noun."""
    return parse(name).word in _NOUNS_OR_WRITES and words(name)[-1] in _READS | _MAYBE_READS


def sounds_live(name: str) -> bool:
    """Return True if it names something that is new at each call, such as the time."""
    return bool(_LIVE & {*parse(name).subject[-1:], *parse(name).subject[:1]})


def begins_like_a_read(name: str) -> bool:
    """Return True for a name such as `get_login_history`, whose "login" is likely a noun."""
    before = takewhile(lambda word: word != parse(name).word, words(name))
    return bool(_READS & (found := set(before))) and not _JOINS & found


def plainly_reads(name: str) -> bool:
    """Return True if it could hardly be a write, like `get_order` and `search_orders`."""
    parsed, found = parse(name), words(name)
    if parsed.verb != "read":
        return False
    return parsed.word not in _ALSO_NOUNS or singular(found[-1]) != found[-1]


def searches(name: str) -> bool:
    """Return True if its verb is one of searching."""
    return parse(name).word in ("search", "find", "query", "lookup", "grep", "glob")


def edits(name: str) -> bool:
    """Return True if the verb itself says that its object is made, changed or removed."""
    return parse(name).word in _EDITS


def service(name: str) -> str:
    """Return what stands before the last dot, slash or double underscore: "mail" in `mail.send`."""
    found = re.match(r"(.+)(\.|/|::|__)", name[:200])
    return found[1] if found else ""


def gives_an_id(name: str) -> bool:
    """Return True for a name such as `find_user_id`, whose result outlasts most changes."""
    return "id" in takewhile(lambda word: word not in _PREPOSITIONS, words(name))


def gives_a_status(name: str) -> bool:
    """Return True for a name such as `get_job_status`, for which "done" is data."""
    return parse(name).verb == "read" and words(name)[-1] in ("status", "state")


def shared_start(tools: Iterable[str]) -> set[str]:
    """Return the words that all the names begin with, such as a server's name."""
    columns = map(set, zip(*map(words, tools), strict=False))
    return set().union(*takewhile(lambda column: len(column) == 1, columns))


def runs_code(tool: str, arguments: Iterable[str]) -> bool:
    """Return True if a tool seems to take a command or a program, as a shell does."""
    runs = parse(tool).verb == "none" or parse(tool).word in DISPATCHES
    takes = {found[0] for found in map(words, arguments) if len(found) == 1}
    return bool(_COMMANDS & takes or (runs and _CODE & {*words(tool), *takes}))
