"""Every measure of a run, at every snapshot."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratlib import rationality, solve
from ratlib.checks import Floats, Ints
from ratlib.dqn import Config, Run
from ratlib.dqn.config import draw_slips
from ratlib.envs import from_gymnasium
from ratlib.episodes import read_episodes
from ratlib.mdp import MDP
from ratlib.theory.complexity import half_spread, mean_walk

ESTIMATORS = ("running", "deployment", "training")
COLUMNS = (
    *("reward", "mean_reward", "expected_risk", "special_risk"),
    *(f"{name}_risk" for name in ESTIMATORS),
    "rademacher",
)


class _Tables(NamedTuple):
    deploy: MDP
    optimal_return: float
    special: Floats  # (S, A): each decision's share of R*
    losses: Floats  # (2, H, S, A): the loss in training under each reference
    spread: Floats  # (H, S)


def worlds(config: Config) -> tuple[MDP, MDP]:
    """The deployment and training models of a run. Randomised slips give their mean kernel."""
    deploy = from_gymnasium(config.env, config.horizon)
    return deploy, deploy.with_slip(draw_slips(config)[1])


@lru_cache(maxsize=4)
def _tables(env: str, horizon: int, slip: float) -> _Tables:
    deploy, train = worlds(Config(env, slip, horizon=horizon))
    path = solve.state_distributions(deploy, rationality.rational_policy(deploy))
    return _Tables(
        deploy,
        solve.optimal_return(deploy),
        np.einsum("hs,hsa->sa", path, rationality.value_loss(deploy)),
        np.array([rationality.value_loss(deploy, train, r) for r in rationality.REFERENCES]),
        half_spread(rationality.reference_q(deploy, train)),
    )


def _returns(mdp: MDP, policies: Ints) -> Floats:
    """The expected returns of (K, S) deterministic policies, as one block-diagonal chain."""
    distinct, inverse = np.unique(policies, axis=0, return_inverse=True)
    pairs = (np.arange(mdp.n_states) * mdp.n_actions + distinct).ravel()
    chain, rewards = mdp.kernel[pairs], mdp.rewards.ravel()[pairs]
    block = np.repeat(np.arange(len(pairs)) // mdp.n_states, np.diff(chain.indptr))
    columns = chain.indices + mdp.n_states * block
    chain = type(chain)((chain.data, columns, chain.indptr), shape=(len(pairs), len(pairs)))
    values = np.zeros(len(pairs))
    for _ in range(mdp.horizon):
        values = rewards + chain @ values
    return (values.reshape(distinct.shape) @ mdp.initial)[inverse]


def curves(run: Run) -> pd.DataFrame:
    """The measures of each snapshot's greedy policy, one row per snapshot.

    ``reward`` is that episode's return, and ``mean_reward`` the mean since the last snapshot.
    ``expected_risk`` is R and ``special_risk`` is R*. ``deployment_risk`` and ``training_risk``
    are Definition 10 on all episodes so far, under each reference. ``running_risk`` is the
    estimate in the authors' code: the mean, over snapshots so far, of each snapshot's loss on
    its own last episode. Each of these three has a ``_gap`` column. ``rademacher`` is the
    complexity of the episodes so far, summed over steps. A diverged run raises a ValueError.
    """
    n_states, n_actions = run.q_table.shape
    t = _tables(run.config.env, run.config.horizon, draw_slips(run.config)[1])
    policies, every_state = run.q_tables.argmax(axis=2), np.arange(n_states)
    steps, edges = read_episodes(run.episodes).steps, np.append(0, np.cumsum(run.lengths))

    walk = mean_walk(np.arange(len(run.lengths) + 1))
    summed = np.zeros((2, n_states, n_actions))  # Each decision's loss, over all visits so far
    visits, complexity, rows, done = np.zeros(t.spread.size, dtype=int), 0.0, [], 0
    for episode, policy in zip(run.snapshot_episodes, policies, strict=True):
        new, last = slice(edges[done], edges[episode]), slice(edges[episode - 1], edges[episode])
        cells, counts = np.unique(steps[new] * n_states + run.states[new], return_counts=True)
        h, s = np.divmod(cells, n_states)
        for total, loss in zip(summed, t.losses, strict=True):
            np.add.at(total, s, counts[:, None] * loss[h, s])
        complexity += t.spread[h, s] @ (walk[visits[cells] + counts] - walk[visits[cells]])
        visits[cells] += counts
        rows.append(
            (
                run.returns[episode - 1],
                run.returns[done:episode].mean(),
                np.nan,
                t.special[every_state, policy].sum(),
                t.losses[0, steps[last], run.states[last], policy[run.states[last]]].sum(),
                *summed[:, every_state, policy].sum(axis=1) / episode,
                complexity / episode,
            )
        )
        done = episode
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame["expected_risk"] = t.optimal_return - _returns(t.deploy, policies)  # Risk is regret.
    frame["running_risk"] = frame["running_risk"].expanding().mean()
    frame.insert(0, "episode", run.snapshot_episodes)
    return with_gaps(frame)


def with_gaps(frame: pd.DataFrame, risk: str = "expected_risk") -> pd.DataFrame:
    """Set each estimator's gap to its distance from ``risk``."""
    return frame.assign(
        **{f"{e}_gap": (frame[risk] - frame[f"{e}_risk"]).abs() for e in ESTIMATORS}
    )
