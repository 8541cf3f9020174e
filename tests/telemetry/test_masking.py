"""A recording holds no credential and no hash that a guess can be tested against."""

import json

import pytest

from semcache.evaluation.traces.reading import read_trace
from semcache.telemetry.recording import Recorder
from tests.harness import Harness

SECRETS = "Made1Up2Value3Number4One", "Made1Up2Value3Number4Two"
CREDENTIALS = [
    *({name: "@"} for name in ("password", "apiKey", "X-Api-Key", "client_secret", "db_pwd")),
    *({name: "@"} for name in ("access_token", "Set-Cookie", "AWS_SECRET_ACCESS_KEY", "auth")),
    {"headers": {"Authorization": "Bearer @"}},
    {"headers": [["Authorization", "Basic @"]]},
    {"env": [{"name": "DB_PASSWORD", "value": "@"}]},
    {"credentials": {"user": "ann", "key": "@"}},
    '{"session": {"refresh_token": "@"}}',
    'Signed in: {"password": "a \\" @"}',
    "https://api.test/v1?q=rain&api_key=@&n=1",
    "https://maps.test/?key=@",
    "postgres://ann:@@db.test/shop".replace("@@", "@%40"),
    "curl -H 'Authorization: Basic @' api.test",
    "curl -s -u ann:@ api.test",
    "export GITHUB_TOKEN=@ && make",
    "mysql --password @ shop",
    "UPDATE users SET password = 'my @' WHERE id = 7",
    "sent Bearer @",
    "my key is sk-@",
    "eyJ@.@.@",
    "-----BEGIN RSA PRIVATE KEY-----\n@\n-----END RSA PRIVATE KEY-----",
]
ORDINARY = [
    {"max_tokens": 100, "page_token": "abcdefgh1", "author": "ann", "key": "k", "shipping": "air"},
    {"token": None, "has_password": True, "passenger": "bob", "compass": "north"},
    '{ "id":  7 }',
    "https://api.test:8080/v1?q=token&pageToken=abcdefgh1",
    "How do I reset my password? The bearer of this task-force-annual-report knows.",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.jsonl"


def with_secret(value, secret):
    return json.loads(json.dumps(value).replace("@", secret).replace("%40", "@"))


@pytest.mark.parametrize("value", CREDENTIALS, ids=str)
def test_a_credential_is_masked_and_stays_comparable(path, value):
    for secret in (*SECRETS, SECRETS[0]):  # each in a process of its own
        given = with_secret(value, secret)
        Recorder(path, warn=pytest.fail).write("t", {"given": given}, None)
        Recorder(path, warn=pytest.fail).write("t", {}, given)
    assert "Made1Up" not in path.read_text()
    lines = path.read_text().splitlines()
    assert (lines[:2] == lines[4:], len(set(lines))) == (True, 4)


@pytest.mark.parametrize("value", ORDINARY, ids=str)
def test_other_values_stay_as_they_are(path, value):
    Recorder(path, warn=pytest.fail).write("t", {"given": value}, value)
    [record] = read_trace(path)
    assert record.args["given"] == record.result == value


async def test_ignored_arguments_and_repeats_of_a_secret(mode, path):
    app = Harness(mode, tenant="t", user="u", record=path)
    app.cache.declare("search", ttl=60, ignore=["licence", "verbose"])
    arguments = {"q": "rain", "licence": SECRETS[0], "verbose": True}
    await app.call("search", arguments, f"{SECRETS[0]} has expired")
    await app.call("login", {}, {"token": SECRETS[1]})
    await app.call("orders", {"ticket": SECRETS[1]}, [])
    assert "Made1Up" not in path.read_text()
    search, login, orders = read_trace(path)
    assert search.result == f"{search.args['licence']} has expired"
    assert (search.args["q"], search.args["verbose"]) == ("rain", True)
    assert login.result["token"] == orders.args["ticket"]


def test_no_hash_matches_that_of_another_recording(tmp_path):
    def hashes(name):
        recorder = Recorder(tmp_path / name, results="hash", warn=pytest.fail)
        arguments = {"pin": 1234, "bytes": b"1", "object": ValueError(1), "large": "x" * 2**21}
        recorder.write("salary", arguments, 91000, vary="admin")
        *_, record = read_trace(tmp_path / name)
        return set(map(str, [*record.args.values(), record.result, record.vary]))

    first = hashes("a.jsonl")
    assert (len(first), first & hashes("b.jsonl"), hashes("a.jsonl")) == (6, set(), first)
    assert (tmp_path / "a.jsonl.key").stat().st_mode & 0o777 == 0o600


def test_a_damaged_key_is_reported_and_never_used(path):
    path.with_suffix(".jsonl.key").touch()
    warnings = []
    for _ in range(2):
        Recorder(path, results="hash", warn=warnings.append).write("salary", {}, 91000)
    assert len({record.result for record in read_trace(path)}) == 2
    assert ["delete it" in warning for warning in warnings] == [True, True]
