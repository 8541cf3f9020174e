import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXTRAS = {
    "langchain": ("langchain", "langchain"),
    "pydantic_ai": ("pydantic_ai", "pydantic-ai"),
    "openai_agents": ("agents", "openai-agents"),
    "fastmcp": ("fastmcp", "fastmcp"),
    "otel": ("opentelemetry", "otel"),
    "prometheus": ("prometheus_client", "prometheus"),
}


@pytest.mark.parametrize("module", EXTRAS)
def test_a_missing_extra_says_how_to_install_it(module):
    library, extra = EXTRAS[module]
    program = f"import sys; sys.modules['{library}'] = None; import semcache.integrations.{module}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1].endswith(f'pip install ".[{extra}]"')


def test_the_package_and_its_help_import_nothing_heavy():
    program = "import sys, semcache, semcache.cli.main; semcache.Cache(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    heavy = {"numpy", "faiss", "onnxruntime", "sklearn", "scipy", "torch", "redis", "matplotlib"}
    assert not loaded & (heavy | {"mcp", "langgraph"} | {library for library, _ in EXTRAS.values()})


@pytest.mark.parametrize(
    "name", ["langchain_agent", "pydantic_ai_agent", "openai_agents_agent", "tool_loop"]
)
def test_the_example_runs_and_its_repeat_hits(name):
    printed = subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py"], text=True)
    assert printed.splitlines() == ["get_order miss", "get_order hit"]


@pytest.mark.parametrize("adapter", ["langchain", "pydantic_ai", "openai_agents", "fastmcp"])
def test_an_adapter_uses_only_what_an_outsider_can(adapter):
    folder = EXAMPLES.parent / "semcache/integrations"
    files = [*folder.glob(f"{adapter}.py"), *folder.glob(f"{adapter}/*.py")]
    source = "".join(path.read_text("utf-8") for path in files)
    imported = set(re.findall(r"from semcache\.(\w+)", source))
    assert {"adapters"} <= imported <= {"adapters", "cache", "errors", "integrations"}
    assert not re.search(r"cache\._", source)
