import os
import re
import socket
import subprocess
import sys

import huggingface_hub
import pytest

from semcache import ModelError
from semcache.semantic.models import manifests

DEFAULT = manifests.manifests()[manifests.DEFAULT_EMBEDDER]


def test_a_silent_hub_holds_up_neither_calls_nor_another_model_nor_the_exit(tmp_path):
    program = """
import sys
from semcache import Cache, Semantic
from semcache.semantic import loading
loading.REMOTE_PATIENCE = 0.1
cache = Cache(tenant="acme", user="ann", on_event=lambda event: print(event.reason))
cache.declare("hub", ttl=60, semantic=Semantic("q"))
cache.call("hub", {"q": "tea"}, lambda: 1)
cache.call("hub", {"q": "tea"}, lambda: 1)
from semcache.semantic.models.embedders import load_embedder
assert load_embedder(sys.argv[1]).embed("tea")
"""
    with socket.create_server(("127.0.0.1", 0)) as hub:  # connections open, and nothing answers
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "600",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", program, manifests.fetch(DEFAULT)]
        output = subprocess.check_output(command, env=environment, text=True, timeout=55)
    assert output.split() == ["model_loading", "same_arguments"]


def test_every_listed_model_is_pinned_to_a_commit():
    for manifest in manifests.manifests().values():
        assert re.fullmatch("[0-9a-f]{40}", manifest.revision)
    assert manifests.fetch(DEFAULT).name == DEFAULT.revision


def test_another_revision_is_used_only_when_the_pinned_one_is_out_of_reach(tmp_path, monkeypatch):
    asked = []

    def offline(hub_id, name, revision):
        asked.append(revision)
        raise OSError("offline")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ModelError, match="offline"):
        manifests.fetch(DEFAULT)

    model = tmp_path / "models--Xenova--all-MiniLM-L6-v2"
    for name in [*(f"snapshots/older/{file}" for file in DEFAULT.files), "refs/main"]:
        (model / name).parent.mkdir(parents=True, exist_ok=True)
        (model / name).write_text("older")
    assert manifests.fetch(DEFAULT).name == "older"
    assert asked == [DEFAULT.revision] * 2


def test_onnxruntime_starts_with_its_telemetry_off():
    program = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
import semcache.semantic.models.onnx_embedder
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1\n"
