import json

import pytest

from tests.cli.commands import semcache


@pytest.mark.slow
def test_the_demo_shows_each_case():
    printed = json.loads(semcache("demo", "--json").stdout)
    steps = {step["shows"]: step for step in printed["steps"]}
    reasons = {shows: step["event"]["reason"] for shows, step in steps.items()}
    assert reasons["exact hit"] == "same_arguments"
    assert reasons["reworded hit"] == "similar"
    assert reasons["look-alike"] == "number_differs"
    assert reasons["second tenant"] == "no_neighbour"
    assert "60 days" in steps["look-alike"]["result"]
    assert steps["read after write"]["result"] == "cancelled"
    assert printed["wrong"] == 0
    learned = printed["learned"]
    assert "customers/{@result.customer_id}" in learned["config"]
    assert learned["hits"] > learned["reads"] / 2
    assert learned["memo_stale"] > 0 == learned["stale"]

    search = printed["search"]
    exact, strict, calibrated = search["exact"], search["uncalibrated"], search["calibrated"]
    assert search["threshold"] < 0.8
    assert exact["hits"] < strict["hits"] < calibrated["hits"] / 1.5
    assert calibrated["hits"] > search["baselines"]["cosine 0.80"]["hits"]
    assert exact["wrong"] == 0
    assert calibrated["wrong"] <= 0.05 * calibrated["semantic_hits"]


def test_without_the_model_it_says_so_and_exact_caching_goes_on(tmp_path):
    done = semcache("demo", env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)})
    assert done.returncode == 0
    assert "could not be downloaded" in done.stderr
    assert "(2 exact, 0 semantic)" in done.stdout
