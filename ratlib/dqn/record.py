"""What a training run leaves behind. Every measure is computed from this record."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratlib.checks import Floats, Ints
from ratlib.dqn.config import Config, Floats32

# Raise this whenever a change alters any bit of any run: stored runs are keyed by it.
LEARNER_VERSION = 1


class Episode(NamedTuple):
    """What a learner yields after each episode."""

    states: NDArray[np.int32]
    reward: float
    updates: int  # Since the run began
    q_table: Callable[[], Floats32]  # The network's current (S, A) values


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The record of one training run.

    Attributes:
        config: Its settings.
        snapshot_episodes: The episodes after which a Q-table was stored, shaped (K,).
        q_tables: Those tables, shaped (K, S, A).
        states: The states that the agent acted in, all episodes end to end.
        lengths: The steps in each episode.
        returns: The reward of each episode, exploration and slip included.
        updates: The number of gradient steps.
        diverged: Whether training stopped because the Q-values blew up.
    """

    config: Config
    snapshot_episodes: Ints
    q_tables: Floats32
    states: NDArray[np.int32]
    lengths: Ints
    returns: Floats
    updates: int
    diverged: bool

    def __repr__(self) -> str:
        status = "diverged" if self.diverged else f"digest {self.digest}"
        return f"Run({self.config.env}, {len(self.lengths)} episodes, {status})"

    @property
    def episodes(self) -> list[NDArray[np.int32]]:
        """The states of each episode."""
        return np.split(self.states, np.cumsum(self.lengths)[:-1])

    @property
    def q_table(self) -> Floats32:
        """The final Q-values, shaped (S, A). A diverged run has none."""
        if self.diverged:
            raise ValueError(f"the run diverged by episode {len(self.lengths)}, so it has no score")
        return self.q_tables[-1]

    @property
    def digest(self) -> str:
        """A hash of the final Q-table."""
        return digest(self.q_tables[-1])


def digest(q_table: Floats32) -> str:
    canonical = np.where(np.isnan(q_table), np.nan, q_table)  # NaN's bits differ between CPUs.
    return hashlib.sha256(canonical.astype("<f4").tobytes()).hexdigest()[:16]


def record(config: Config, episodes: Iterable[Episode], largest_q: float) -> Run:
    """Collect a learner's episodes, and stop if a snapshot is NaN or beyond ``largest_q``."""
    played, snapshots, diverged = [], {}, False
    for number, episode in enumerate(episodes, start=1):
        played.append(episode)
        if number % config.snapshot_every == 0 or number == config.episodes:
            snapshots[number] = episode.q_table()
            if diverged := not (np.abs(snapshots[number]) <= largest_q).all():
                break
    return Run(
        config,
        snapshot_episodes=np.array(list(snapshots)),
        q_tables=np.stack(list(snapshots.values())),
        states=np.concatenate([episode.states for episode in played]),
        lengths=np.array([len(episode.states) for episode in played]),
        returns=np.array([episode.reward for episode in played]),
        updates=played[-1].updates,
        diverged=diverged,
    )
