"""Time one caller's semantic hits, beside sentence-transformers and GPTCache.

A stream of calls is played through an empty cache, and background work is finished between the
calls. Hits that needed an embedding are reported apart from those that did not. It also times what
the search adds to a miss. The peers are timed on texts that semcache hit, and GPTCache holds 1,000
entries. They need the `bench` and `sentence-transformers` extras.
"""

import atexit
import shutil
import tempfile
import time
from statistics import median
from time import perf_counter
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.commands import parser_for
from benchmarks.speed import peers
from benchmarks.speed.streams import TRACE_HELP, read_stream
from semcache.semantic.models.onnx_embedder import OnnxEmbedder

PEER_ROUNDS, PEER_ENTRIES = 300, 1000
MISSES, TOOL_SECONDS = 500, 0.02


def timed(function, *args):
    """Return the milliseconds that a call took, and its result."""
    began = perf_counter()
    result = function(*args)
    return (perf_counter() - began) * 1000, result


class Hit(NamedTuple):
    ms: float
    embedding_ms: float  # of that, the time in the model; 0 if it needed none
    right: bool
    text: str
    source: str  # the text that it matched


def hits(stream, semantic):
    """Play the stream, and return each semantic hit and the milliseconds of each miss."""
    events, texts, rows, misses, embedded = [], {}, [], [], []
    cache = stream.cache(semantic, on_event=events.append, seed=0)
    backlog, embed = cache._runtime.semantic.backlog, OnnxEmbedder.embed
    backlog.threaded = False

    def timed_embed(*args):
        ms, embedding = timed(embed, *args)
        embedded.append(ms)
        return embedding

    with patch.object(OnnxEmbedder, "embed", timed_embed):
        for args, truth in stream.calls:
            embedded.clear()
            events.clear()
            with cache.session():
                ms, answer = timed(cache.call, "ask", args, lambda truth=truth: truth)
            event, text = events[-1], args[stream.field]
            texts[event.key] = text
            if event.tier == "semantic":
                right = stream.is_right(args, answer, truth)
                source = texts[event.source]
                rows.append(Hit(ms, sum(embedded), right=right, text=text, source=source))
            elif event.outcome == "miss":
                misses.append(ms)
            backlog.finish()
    return rows, misses


def beside_a_tool(stream, semantic):
    """Return the median milliseconds of a miss, less those of its tool."""
    cache, own, added = stream.cache(semantic), [], []
    for args, _ in stream.calls[:MISSES]:
        ms, _ = timed(cache.call, "ask", args, lambda: own.append(timed(time.sleep, TOOL_SECONDS)))
        added += [ms - own.pop()[0]] if own else []
    return median(added)


def peer_times(stream, rows):
    """Yield each peer's name and median milliseconds, on a sample of the texts that we hit."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    rows = rows[:: max(1, len(rows) // PEER_ROUNDS)][:PEER_ROUNDS]
    yield "SentenceTransformer.encode", median(timed(model.encode, row.text)[0] for row in rows)
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)  # after GPTCache has saved its index there
    put, get = peers.with_gptcache(model, folder)
    stored = [row.source for row in rows] + [args[stream.field] for args, _ in stream.calls]
    asked = {row.text for row in rows}
    for text in [text for text in dict.fromkeys(stored) if text not in asked][:PEER_ENTRIES]:
        put(text, text)
    yield "GPTCache", median(ms for ms, hit in (timed(get, row.text) for row in rows) if hit)


def main():
    parser = parser_for("speed.semantic", __doc__)
    parser.add_argument("trace", nargs="?", help=TRACE_HELP)
    parser.add_argument("--judge", action="store_true", help="with max_error=0.05")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="time only semcache")
    options = parser.parse_args()
    stream, semantic = read_stream(options.trace), {"max_error": 0.05} if options.judge else {}
    rows, misses = hits(stream, semantic)
    ours = median(row.ms for row in rows)
    wrong = sum(not row.right for row in rows)
    print(f"{len(rows)} semantic hits, {wrong} wrong: median {ours:.2f} ms")
    if times := [row.ms for row in rows if not row.embedding_ms]:
        print(f"  {len(times)} with no embedding: {median(times):.2f} ms")
    if needy := [row for row in rows if row.embedding_ms]:
        whole, model = median(row.ms for row in needy), median(row.embedding_ms for row in needy)
        print(
            f"  {len(needy)} that needed an embedding: {whole:.2f} ms, "
            f"{whole / model:.2f} times the embedding's {model:.2f} ms"
        )
    added = beside_a_tool(stream, semantic) - beside_a_tool(stream, None)
    print(f"added to a miss: {added:.2f} ms beside a {TOOL_SECONDS * 1000:g} ms tool")
    print(f"a whole miss of a tool that takes no time: {median(misses):.2f} ms")
    for name, ms in peer_times(stream, rows) if options.peers else ():
        line = f"{name}: {ms:.2f} ms, {ms / ours:.1f} times our median hit"
        print(f"{line}, {ms / whole:.1f} times one that needs an embedding" if needy else line)


if __name__ == "__main__":
    main()
