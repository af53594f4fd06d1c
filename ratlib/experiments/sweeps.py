"""Many runs, on local cores or a Dask cluster. Only the caller writes, so workers need no disk."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import joblib
from tqdm import tqdm

from ratlib import checks
from ratlib.dqn import Config, Run, train
from ratlib.dqn.record import LEARNER_VERSION
from ratlib.envs import from_gymnasium
from ratlib.experiments import store
from ratlib.experiments.archive import DamagedFile

_LOG = logging.getLogger(__name__)


def sweep(
    configs: Iterable[Config],
    folder: str | Path,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[Path]:
    """Train each config that ``folder`` does not hold yet, and return the files in order.

    Each run is stored as it finishes, so an interrupted sweep resumes where it stopped. A
    damaged file is named in a warning and trained again.

    Args:
        configs: The settings of each run.
        folder: Where runs are kept. Sweeps may share one.
        workers: Local processes; all cores by default.
        scheduler: The address of a Dask scheduler, to use in place of local processes.
        progress: Show a bar with the time left, on standard error.
    """
    configs, folder = list(configs), Path(folder)
    jobs = joblib.cpu_count() if workers is None else checks.whole("workers", workers)
    for env in {config.env for config in configs}:
        from_gymnasium(env, 1)  # A wrong id fails now, not hours in.
    folder.mkdir(parents=True, exist_ok=True)
    missing = [config for config in dict.fromkeys(configs) if not _is_stored(folder, config)]
    if missing:
        runs = _on_dask(missing, scheduler) if scheduler else _on_cores(missing, jobs)
        for run in tqdm(runs, total=len(missing), unit="run", smoothing=0, disable=not progress):
            store.save(folder, run)
    return [store.path_of(folder, config) for config in configs]


def _is_stored(folder: Path, config: Config) -> bool:
    path = store.path_of(folder, config)
    try:
        if store.load(path).config != config:
            raise DamagedFile(path, "it holds a run with other settings")
    except FileNotFoundError:
        return False
    except DamagedFile as error:
        _LOG.warning("%s; training it again", error)
        return False
    return True


def _on_cores(configs: list[Config], jobs: int) -> Iterator[Run]:
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    return parallel(joblib.delayed(train)(config) for config in configs)


def _on_dask(configs: list[Config], address: str) -> Iterator[Run]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install distributed") from None
    with Client(address, set_as_default=False) as client:
        # Nothing else holds the futures, so the cluster frees each run once it is stored.
        finished = as_completed(loop=client.loop)
        finished.update(client.map(_train_remotely, configs, version=LEARNER_VERSION, pure=False))
        for future in finished:
            yield future.result()


def _train_remotely(config: Config, version: int) -> Run:
    if version != LEARNER_VERSION:
        raise ValueError(f"a worker has learner version {LEARNER_VERSION}, the caller {version}")
    return train(config)
