"""Dynamic programming. Arrays are indexed step, state, action; index 0 is the paper's h = 1."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph

from ratlib import checks
from ratlib.checks import Floats
from ratlib.mdp import MDP
from ratlib.policies import as_policy

TIE_TOLERANCE = 1e-12  # Relative to the size of the terms that a Q-value adds up


class Step(NamedTuple):
    """Q-values at step index ``h``, and the policy that they are the values of; both (S, A)."""

    h: int
    q: Floats
    policy: Floats

    @property
    def value(self) -> Floats:
        return average(self.policy, self.q)


def average(policy: Floats, values: Floats) -> Floats:
    """The mean of ``values`` over the policy's actions, on the last axis."""
    return np.einsum("...a,...a->...", policy, values)


def next_mean(mdp: MDP, values: Floats) -> Floats:
    """The mean of the successor's ``values`` for each (state, action). An ended episode has 0."""
    return (mdp.kernel @ values).reshape(*mdp.shape, *values.shape[1:])


def optimal_steps(mdp: MDP) -> Iterator[Step]:
    """Backward induction from the last step to the first. Tied actions share the probability."""
    value, reward_size = np.zeros(mdp.n_states), np.abs(mdp.rewards)
    for h in reversed(range(mdp.horizon)):
        q = mdp.rewards + next_mean(mdp, value)
        slack = TIE_TOLERANCE * (reward_size + next_mean(mdp, np.abs(value)))
        value = q.max(axis=1)
        tied = (q + slack >= (q - slack).max(axis=1, keepdims=True)).astype(float)
        yield Step(h, q, tied / tied.sum(axis=1, keepdims=True))


def policy_steps(mdp: MDP, last_first: Iterable[Floats]) -> Iterator[Step]:
    """Policy evaluation, for (S, A) probabilities given from the last step to the first."""
    value = np.zeros(mdp.n_states)
    for h, policy in zip(reversed(range(mdp.horizon)), last_first, strict=True):
        step = Step(h, mdp.rewards + next_mean(mdp, value), policy)
        value = step.value
        yield step


def stacked(mdp: MDP, last_first: Iterable[Floats]) -> Floats:
    """One (H, S, A) array from (S, A) arrays given from the last step to the first."""
    checks.fits("a value for every step, state and action", mdp.horizon, *mdp.shape)
    table = np.empty((mdp.horizon, *mdp.shape))
    for row, values in zip(table[::-1], last_first, strict=True):
        row[:] = values
    return table


def _start_value(mdp: MDP, steps: Iterable[Step]) -> float:
    first = next(step for step in steps if step.h == 0)
    return float(mdp.initial @ first.value)


def optimal_q(mdp: MDP) -> Floats:
    """The optimal action values, shaped (H, S, A).

    >>> from ratlib import from_gymnasium
    >>> optimal_q(from_gymnasium("CliffWalking-v1", 100))[0, 36].tolist()
    [-13.0, -113.0, -14.0, -14.0]
    """
    return stacked(mdp, (step.q for step in optimal_steps(mdp)))


def policy_q(mdp: MDP, policy: Any) -> Floats:
    """The action values of ``policy``, shaped (H, S, A)."""
    return stacked(mdp, (step.q for step in policy_steps(mdp, as_policy(policy, mdp)[::-1])))


def optimal_return(mdp: MDP) -> float:
    """The largest expected return."""
    return _start_value(mdp, optimal_steps(mdp))


def expected_return(mdp: MDP, policy: Any) -> float:
    """The expected return of ``policy``."""
    return _start_value(mdp, policy_steps(mdp, as_policy(policy, mdp)[::-1]))


def state_distributions(mdp: MDP, policy: Any) -> Floats:
    """The chance of being in each state at each step, (H, S). Ended episodes are left out."""
    return distributions_of(mdp, as_policy(policy, mdp))


def distributions_of(mdp: MDP, probabilities: Floats) -> Floats:
    """As ``state_distributions``, for (H, S, A) probabilities that are already checked."""
    checks.fits("a distribution for every step", mdp.horizon, mdp.n_states)
    table, arrivals = np.empty((mdp.horizon, mdp.n_states)), mdp.kernel.T
    table[0] = mdp.initial
    for h in range(1, mdp.horizon):
        table[h] = arrivals @ (table[h - 1, :, None] * probabilities[h - 1]).ravel()
    return table


def moves(*models: MDP) -> sparse.csr_array:
    """Which states can follow which in any of the models. Node S stands for "ended"."""
    end = models[0].n_states
    sources = np.concatenate([m.outcomes.pair // m.n_actions for m in models])
    targets = np.concatenate(
        [np.where(m.outcomes.ended, end, m.outcomes.successor) for m in models]
    )
    return sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(end + 1, end + 1))


def reachable(*models: MDP) -> NDArray[np.bool_]:
    """Which of the S states, and last "ended", some sequence of actions can reach."""
    starts = np.flatnonzero(sum(m.initial for m in models))
    hops = csgraph.dijkstra(moves(*models), indices=starts, unweighted=True, min_only=True)
    return np.isfinite(hops)
