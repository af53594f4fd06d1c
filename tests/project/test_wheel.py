"""The package works once it is built and installed, away from this checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
CACHES = shutil.ignore_patterns("__pycache__")
PROGRAM = """
import sys
import ratlib
from ratlib.experiments import arms, curves, results, store, sweeps

assert ratlib.__file__.startswith(sys.prefix)
bandit = ratlib.MDP([[[1], [1]]], [[1, 0]], [1], 1)
assert ratlib.worst_case_risk([1], bandit.with_slip(0.1), 0.1) > 0.9
assert ratlib.compare({"a": [1] * 5, "b": [2] * 5}, "a").table.effect[0] == 2

# Two short runs of the compiled learner match the start of the shipped ones.
configs = [ratlib.dqn.Config("CliffWalking-v1", 0.1, 20, seed) for seed in (1, 2)]
paths = sweeps.sweep(configs, "runs", workers=1)
risks = [curves.curves(store.load(path)).expected_risk[0] for path in paths]
rewards = [store.load(path).returns[-1] for path in paths]
shipped = results.load_or_train(arms.trials(["CliffWalking-v1"], [("plain", 0.1)], [1, 2], 5000))
first = shipped[shipped.episode == 20]
assert (risks, rewards) == (first.expected_risk.tolist(), first.reward.tolist())
"""


def files_in(package):
    paths = (path.relative_to(package) for path in package.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def site_packages(folder):
    (site,) = folder.glob("env/lib/*/site-packages")
    return site


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder whose `env` has the wheel. It borrows our dependencies, so it needs no network."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "ratlib", folder / "source/ratlib", ignore=CACHES)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    run(folder, sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", ".", "source")
    (wheel,) = folder.glob("*.whl")
    run(folder, sys.executable, "-m", "venv", "--without-pip", "env")
    pip = (sys.executable, "-m", "pip", "--python", "env")
    run(folder, *pip, "install", "--no-deps", "--no-index", "--no-compile", wheel)
    (site_packages(folder) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(folder):
    assert files_in(site_packages(folder) / "ratlib") == files_in(folder / "source/ratlib")


@pytest.mark.slow
def test_the_wheel_needs_neither_the_books_tools_nor_torch(folder):
    (installed,) = distributions(path=[str(site_packages(folder))])
    required = {need.name for need in map(Requirement, installed.requires) if not need.marker}
    assert "numpy" in required
    assert not required & {"jupyter-book", "jupyterlab", "papermill", "nbval", "torch", "sphinx"}


@pytest.mark.slow
def test_the_installed_command_measures_a_table(folder):
    np.save(folder / "q.npy", np.zeros((48, 4)))
    options = "--env CliffWalking-v1 --horizon 500 --q-table q.npy --json"
    report = json.loads(run(folder, "env/bin/ratlib", "measure", *options.split()))
    assert report["expected_risk"] == 487


@pytest.mark.slow
def test_the_installed_library_retrains_the_start_of_two_shipped_runs(folder):
    run(folder, "env/bin/python", "-c", PROGRAM)
    assert len(list(folder.glob("runs/*.npz"))) == 2
