"""The counts of finished runs, kept so that an interrupted benchmark can go on."""

import json
import sqlite3
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.workload.generator import Workload

FILE = "runs-v1.db"


class Results:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(folder / FILE, timeout=60, isolation_level=None)
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS runs (workload, configuration, seed, counts,"
            " PRIMARY KEY (workload, configuration, seed))"
        )

    def add(self, workload: Workload, configuration: str, seed: int, counts: Counter[str]) -> None:
        row = (json.dumps(asdict(workload)), configuration, seed, json.dumps(counts))
        self._database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", row)

    def of(self, workload: Workload, configuration: str) -> dict[int, Counter[str]]:
        """By seed."""
        rows = self._database.execute(
            "SELECT seed, counts FROM runs WHERE workload = ? AND configuration = ? ORDER BY seed",
            (json.dumps(asdict(workload)), configuration),
        )
        return {seed: Counter(json.loads(counts)) for seed, counts in rows}

    def close(self) -> None:
        self._database.close()
