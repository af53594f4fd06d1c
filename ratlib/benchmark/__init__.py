"""``ratlib benchmark``: the learners beside their peers, and the exact measures at scale."""

import platform
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from ratlib.benchmark import learners, measures

RECORDED = Path(__file__).with_name("recorded.json")


def run(quick: bool = False) -> dict[str, Any]:
    """All the figures. Peers that are not installed are left out."""
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    cpu = models[0] if models else platform.processor()
    packages = [p for p in ("numba", "torch", "stable_baselines3", "jax") if find_spec(p)]
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return {
        "hardware": f"{cpu} ({platform.machine()}), Python {platform.python_version()}, {versions}",
        "learners": learners.side_by_side(100 if quick else 3000),
        "whole_runs": learners.whole_runs(10 if quick else 5000),
        "measures": measures.at_scale(100 if quick else 1),
    }


def as_tables(measured: dict[str, Any]) -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(rows) for name, rows in measured.items() if name != "hardware"}
