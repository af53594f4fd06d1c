"""Sampling episodes from a model."""

from typing import Any

import numpy as np
import pandas as pd

from ratlib import checks
from ratlib.mdp import MDP
from ratlib.policies import as_policy


def rollouts(
    policy: Any, mdp: MDP, n_episodes: int, rng: np.random.Generator | int
) -> pd.DataFrame:
    """Independent episodes as a log with one row per step, which every measure accepts.

    ``rng`` is a generator or a seed.

    >>> from ratlib import from_gymnasium
    >>> cliff = from_gymnasium("CliffWalking-v1", 2)
    >>> rollouts(lambda state: 0, cliff, 1, np.random.default_rng(0))
       episode  step  state  action  reward  terminated
    0        0     1     36       0    -1.0       False
    1        0     2     24       0    -1.0       False
    """
    table, o, rng = as_policy(policy, mdp), mdp.outcomes, np.random.default_rng(rng)
    episode = np.arange(checks.whole("n_episodes", n_episodes))
    state = rng.choice(mdp.n_states, size=n_episodes, p=mdp.initial)
    cumulative = np.append(0, np.cumsum(o.probability))
    steps = []
    for h in range(mdp.horizon):
        levels = table[h, state].cumsum(axis=1)
        action = (rng.random((len(state), 1)) * levels[:, -1:] >= levels).sum(axis=1)
        pair = state * mdp.n_actions + action
        first, stop = mdp.offsets[pair], mdp.offsets[pair + 1]
        drawn = np.searchsorted(cumulative, cumulative[first] + rng.random(len(pair)), "right") - 1
        i = np.minimum(drawn, stop - 1)
        steps.append((episode, np.full(len(i), h + 1), state, action, o.reward[i], o.ended[i]))
        episode, state = episode[~o.ended[i]], o.successor[i][~o.ended[i]]
        if not len(episode):
            break
    names = ("episode", "step", "state", "action", "reward", "terminated")
    log = pd.DataFrame(dict(zip(names, map(np.concatenate, zip(*steps, strict=True)), strict=True)))
    return log.sort_values("episode", kind="stable", ignore_index=True)
