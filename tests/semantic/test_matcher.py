import asyncio
import threading

import pytest

from semcache import Semantic
from semcache.driver import ASYNC, SYNC, run
from semcache.semantic.matcher import Matcher
from semcache.semantic.models import verifier
from semcache.semantic.models.nli import load_entailment
from semcache.semantic.models.reordering import worst_move
from semcache.semantic.stages import check_pair

# The guard is unsure of these, as one has a content word that the other lacks.
UNSURE = "animals that hunt at night", "creatures that stalk at night"


@pytest.fixture
def decide(mode):
    def decide(matcher, a, b, similarity=0.95):
        a, b = ((text,) if isinstance(text, str) else text for text in (a, b))
        if mode == "sync":
            return run(check_pair(SYNC, matcher, a, b, similarity))
        return asyncio.run(check_pair(ASYNC, matcher, a, b, similarity))

    return decide


class Counting:
    def __init__(self, answer=True):
        self.answer, self.pairs = answer, []

    def __call__(self, a, b):
        self.pairs.append((a, b))
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


def matcher(**settings):
    return Matcher(Semantic("query", **settings))


def test_the_threshold_comes_first(decide):
    assert decide(matcher(), "a cat", "a cat", 0.91).reason == "below_threshold"
    assert decide(matcher(), "a cat", "a cat", 0.92).accept
    assert decide(matcher(threshold=1.0), "a cat", "a cat", 0.9999999).accept


def test_a_doubt_is_a_miss_without_a_verifier(decide):
    assert not decide(matcher(), *UNSURE).accept
    assert decide(matcher(guard=False), *UNSURE).accept


def test_the_verifier_is_skipped_when_the_guard_is_sure(decide):
    eager = Counting(True)
    assert decide(matcher(verifier=eager), "the refund policy", "refund policy please").accept
    assert decide(matcher(verifier=eager), "sales in 2024", "sales in 2025").accept is False
    two_fields = (UNSURE[0], "order 12"), (UNSURE[1], "order 21")
    assert decide(matcher(verifier=eager), *two_fields).accept is False
    assert eager.pairs == []


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (True, "similar"),
        (0.8, "similar"),
        (False, "verifier_refused"),
        (0.2, "verifier_refused"),
        ("no", "verifier_failed"),
        (None, "verifier_failed"),
        (7, "verifier_failed"),
        (float("nan"), "verifier_failed"),
        (OSError("down"), "verifier_failed"),
    ],
)
@pytest.mark.parametrize("form", ["plain", "async", "returns a coroutine"])
def test_only_a_clear_yes_is_a_hit(decide, answer, reason, form):
    plain = Counting(answer)

    async def asking(a, b):
        await asyncio.sleep(0)
        return plain(a, b)

    function = {"plain": plain, "async": asking}.get(form, lambda a, b: asking(a, b))
    decision = decide(matcher(verifier=function, verifier_timeout=60), *UNSURE)
    assert (decision.accept, decision.reason) == (reason == "similar", reason)


def test_a_verifier_that_hangs_is_a_miss(decide):
    release = threading.Event()

    async def never(a, b):
        await asyncio.Event().wait()

    for stuck in (never, lambda a, b: release.wait()):
        decision = decide(matcher(verifier=stuck, verifier_timeout=0.05), *UNSURE)
        assert decision.reason == "verifier_failed"
    release.set()


def test_stuck_verifiers_hold_a_bounded_number_of_threads(decide, monkeypatch):
    monkeypatch.setattr(verifier, "MOST_RUNNING", 2)
    release, threads = threading.Event(), set(threading.enumerate())
    stuck = matcher(verifier=lambda a, b: release.wait(), verifier_timeout=0.01)
    assert {decide(stuck, *UNSURE).reason for _ in range(5)} == {"verifier_failed"}
    assert len(set(threading.enumerate()) - threads) == 2
    release.set()


def test_verdicts_are_remembered_up_to_a_limit_and_failures_are_not(decide, monkeypatch):
    monkeypatch.setattr(verifier, "REMEMBERED", 2)
    asked = Counting(OSError())
    remembering = matcher(verifier=asked, guard=False, verifier_timeout=60)
    assert not decide(remembering, "x", "a").accept
    asked.answer = True
    assert all(decide(remembering, "x", other).accept for other in "aabcca")
    assert [b for _, b in asked.pairs] == list("aabca")


async def test_a_plain_verifier_runs_off_the_loop_and_an_async_one_on_it():
    here = threading.current_thread()

    async def on_loop(a, b):
        return threading.current_thread() is here

    for function in (on_loop, lambda a, b: threading.current_thread() is not here):
        assert await matcher(verifier=function, verifier_timeout=60).verify(ASYNC, "a", "b") == 1


def test_the_english_model_leaves_chinese_to_the_guard():
    def similarity(a, b):
        return matcher().embed(a).vector @ matcher().embed(b).vector

    assert similarity("厦门明天的天气", "请问厦门明天的天气") == pytest.approx(1)
    assert abs(similarity("厦门明天的天气", "澳门明天的天气")) < 0.3
    assert matcher(guard=False).embed("厦门明天的天气") is None
    assert matcher().embed("厦门" * 200) is matcher().embed("weather 🌧") is None


@pytest.mark.parametrize("model", [None, "paraphrase-multilingual-MiniLM-L12-v2"])
@pytest.mark.parametrize(
    ("a", "b", "accept"),
    [
        ("怎么重置密码", "请问如何重置密码呢", True),
        ("明天厦门的天气", "厦门明天天气", True),
        ("厦门明天的天气", "澳门明天的天气", False),
        ("厦门明天的天气", "厦门后天的天气", False),
        ("从厦门到成都的航班", "从成都到厦门的航班", False),
        ("三个人的酒店房间", "四个人的酒店房间", False),
        ("含糖的饮料", "不含糖的饮料", False),
    ],
)
def test_chinese_rewordings_hit_and_look_alikes_miss(model, a, b, accept):
    chinese = matcher(model=model, threshold=0.8)
    similarity = float(chinese.embed(a).vector @ chinese.embed(b).vector)
    assert run(check_pair(SYNC, chinese, (a,), (b,), similarity)).accept is accept


def test_warns_of_a_threshold_from_another_model(caplog):
    matcher(calibrated_on=matcher().model_signature)
    assert not caplog.records
    matcher(calibrated_on=matcher().model_signature, model=lambda text: [1.0, 2.0])
    assert "calibrated on another model" in caplog.text


@pytest.mark.parametrize(
    ("a", "b", "accept"),
    [
        ("what time is sunrise in Oslo", "what time does the sun come up in Oslo", True),
        ("restaurants in Rome", "vegan restaurants in Rome", False),
        ("tutorial for C++", "tutorial for C#", False),
        ("price of GOOG", "price of GOOGL", False),
        ("read /etc/app/a.conf", "read /etc/app/b.conf", False),
        ("users who follow Ann", "users followed by Ann", False),
        ("functions that call save", "functions that save calls", False),
        ("functions that take *args", "functions that take **args", False),
        ("wie wird das Wetter heute", "wie ist das Wetter heute", False),
        ("怎么重置密码", "怎么隐藏密码", False),
    ],
)
def test_the_real_verifier_behind_the_guard(a, b, accept):
    real = matcher(verifier="nli", verifier_timeout=120)
    assert run(check_pair(SYNC, real, (a,), (b,), 0.95)).accept is accept


@pytest.mark.parametrize(
    ("a", "b", "move"),
    [
        ("in 2009 he moved to Oslo", "he moved to Oslo in 2009", None),
        ("tea, milk and fresh bread", "fresh bread, milk and tea", None),
        ("he quickly sold the house", "he sold the house quickly", None),
        ("a rich poet and modern painter", "a modern poet and rich painter", "trade"),
        ("an electric car with long range", "a car with long electric range", "lone word"),
    ],
)
def test_tells_harmless_moves_from_others(a, b, move):
    assert worst_move(a, b) == worst_move(b, a) == move


def test_narrowing_the_positions_leaves_the_scores_as_they_were():
    from transformers import pipeline

    from semcache.semantic.models import manifests

    folder = manifests.fetch(manifests.manifests()[manifests.DEFAULT_VERIFIER])
    untouched = pipeline("text-classification", str(folder), top_k=None, device="cpu")

    def entailed(a, b):
        scores = untouched({"text": f"{a}.", "text_pair": f"{b}."})
        return next(one["score"] for one in scores if one["label"] == "entailment")

    for a, b in [UNSURE, ("the cat sat on a mat " * 13, "a cat was on the mat " * 13)]:
        expected = min(entailed(a, b), entailed(b, a))
        assert load_entailment()(a, b) == pytest.approx(expected, abs=1e-4)
