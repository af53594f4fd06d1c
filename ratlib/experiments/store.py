"""Runs on disk, one file each, named by their settings."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from ratlib.dqn import Config, Run
from ratlib.dqn.record import LEARNER_VERSION
from ratlib.experiments import archive

_ARRAYS = ("snapshot_episodes", "q_tables", "states", "lengths", "returns")


def key(config: Config) -> str:
    """A hash of all the settings and the learner's version."""
    text = json.dumps([asdict(config), LEARNER_VERSION], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def path_of(folder: Path, config: Config) -> Path:
    return folder / f"{key(config)}.npz"


def save(folder: Path, run: Run) -> None:
    header = {
        "learner": LEARNER_VERSION,
        "config": asdict(run.config),
        "digest": run.digest,
        "updates": run.updates,
        "diverged": run.diverged,
    }
    archive.write(path_of(folder, run.config), header, {n: getattr(run, n) for n in _ARRAYS})


def load(path: str | Path) -> Run:
    """Open one file that a sweep stored. A damaged file raises a ValueError that names it."""
    path = Path(path)
    header, arrays = archive.read(path)
    try:
        flags = {name: header[name] for name in ("updates", "diverged")}
        run = Run(Config(**header["config"]), **arrays, **flags)
        if run.digest != header["digest"]:
            raise ValueError("its Q-table does not match its digest")
    except (LookupError, TypeError, ValueError) as error:
        raise archive.DamagedFile(path, error) from None
    return run
