"""This book's bound: the gap split exactly into shift, drift and noise, and each part bounded."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ratlib import checks, solve
from ratlib.checks import Floats
from ratlib.episodes import as_episodes
from ratlib.mdp import MDP
from ratlib.policies import as_policy
from ratlib.rationality import value_loss
from ratlib.solve import average, next_mean
from ratlib.theory import sampling
from ratlib.theory.bounds import Bound, check_delta


@dataclass(frozen=True)
class SharpBound(Bound):
    """A ``Bound`` with the terms shift, drift and noise.

    Attributes:
        exact: The signed parts that the terms bound. They sum to expected minus empirical risk.
    """

    exact: Mapping[str, float]

    @property
    def shift(self) -> float:
        return self.terms["shift"]

    @property
    def drift(self) -> float:
        return self.terms["drift"]

    @property
    def noise(self) -> float:
        return self.terms["noise"]

    @property
    def gap(self) -> float:
        """The gap that ``total`` bounds."""
        return abs(math.fsum(self.exact.values()))


def sharp_bound(
    policy: Any,
    deploy: MDP,
    train: MDP,
    episodes: Any,
    delta: float = 0.05,
    *,
    reference: str = "deployment",
    behaviour: Any = None,
    log_class_size: float = 0.0,
) -> SharpBound:
    """A bound on the gap that holds with probability ``1 - delta``, without Assumptions 1 to 5.

    The first four arguments and ``reference`` are as for ``measure``. By default the episodes
    are independent episodes of ``policy`` itself, which was fixed before they were drawn.

    Args:
        delta: The chance of failure allowed.
        behaviour: The policies that played the episodes: a list with one per episode, or one
            per block of equal length. Each may depend on earlier episodes, but must stay fixed
            during an episode. Time grows with the length of the list.
        log_class_size: If ``policy`` was chosen after seeing the episodes, the logarithm of the
            number of policies that it could have been: ``S * log(A)`` for a greedy one.

    >>> from ratlib import MDP
    >>> bandit = MDP([[[1], [1]]], rewards=[[1, 0]], initial=[1], horizon=1)
    >>> bound = sharp_bound([1], bandit, bandit.with_slip(0.5), [[0]])
    >>> bound.gap, bound.total
    (0.5, 0.5)
    """
    level = math.log(2 / check_delta(delta)) + checks.number("log_class_size", log_class_size)
    if log_class_size and behaviour is None:
        raise ValueError("a policy chosen after the episodes did not play them: give behaviour")
    action_loss = value_loss(deploy, train, reference)
    table, log = as_policy(policy, train), as_episodes(episodes, train)
    loss = average(table, action_loss)
    to_go = _to_go(train, table, loss)

    shift, shift_bound = _shift(table, deploy, train, loss)
    players = [table] if behaviour is None else sampling.behaviours(behaviour, train, log)
    moments = [_moments(train, table, player, loss, to_go) for player in players]
    mean, variance, drift_bound = np.mean(moments, axis=0)
    empirical = loss[log.steps, log.states].sum() / len(log)

    span, total_variance = (
        _range(train, loss, table if behaviour is None else None),
        variance * len(log),
    )
    if behaviour is not None:  # The variance is random, so pay for a grid of levels.
        level += math.log(math.ceil(math.log2(len(log))) + 1)
        total_variance = max(2 * total_variance, span**2)
    noise_bound = (math.sqrt(2 * total_variance * level) + 2 * span * level / 3) / len(log)
    return SharpBound(
        terms={"shift": shift_bound, "drift": float(drift_bound), "noise": noise_bound},
        broken=() if sampling.is_complete(log, train) else (sampling.COMPLETE,),
        exact={
            "shift": shift,
            "drift": float(train.initial @ to_go[0] - mean),
            "noise": float(mean - empirical),
        },
    )


def _to_go(mdp: MDP, policy: Floats, loss: Floats) -> Floats:
    """The expected sum of the (H, S) ``loss`` from each step on, shaped (H + 1, S)."""
    table = np.zeros((mdp.horizon + 1, mdp.n_states))
    for h in reversed(range(mdp.horizon)):
        table[h] = loss[h] + average(policy[h], next_mean(mdp, table[h + 1]))
    return table


def _shift(policy: Floats, deploy: MDP, train: MDP, loss: Floats) -> tuple[float, float]:
    """The shift as a sum of local terms, and the sum of their sizes."""
    deployed_loss = average(policy, value_loss(deploy))
    regret, where = _to_go(deploy, policy, deployed_loss), solve.distributions_of(train, policy)
    change = ((deploy.kernel - train.kernel) @ regret[1:].T).T.reshape(policy.shape)
    parts = (
        (deploy.initial - train.initial) @ regret[0],
        where[..., None] * policy * change,
        where * (deployed_loss - loss),
    )
    return float(sum(part.sum() for part in parts)), float(sum(abs(part).sum() for part in parts))


def _moments(
    train: MDP, policy: Floats, player: Floats, loss: Floats, to_go: Floats
) -> tuple[float, float, float]:
    """For one episode of ``player``: the summed loss's mean and variance, and the drift's bound."""
    values = np.zeros((train.n_states, 3))  # Mean, second moment and drift, from here on
    for h in reversed(range(train.horizon)):
        later = next_mean(train, np.column_stack([values, to_go[h + 1]]))
        mean, square, drift = np.einsum("sa,sak->ks", player[h], later[..., :3])
        departure = np.abs(average(policy[h] - player[h], later[..., 3]))
        square = square + loss[h] * (loss[h] + 2 * mean)
        values = np.column_stack([loss[h] + mean, square, departure + drift])
    mean, square, drift = train.initial @ values
    return mean, max(0.0, square - mean**2), drift


def _range(train: MDP, loss: Floats, policy: Floats | None) -> float:
    """The range of the summed loss over the paths that ``policy``, or any policy, can take."""
    o, starts = train.outcomes, train.offsets[:: train.n_actions][:-1]
    following = np.where(o.ended, train.n_states, o.successor)
    extent = 0.0
    for sign in (1, -1):
        largest = np.zeros(train.n_states + 1)
        for h in reversed(range(train.horizon)):
            later = largest[following]
            if policy is not None:
                later[policy[h].ravel()[o.pair] == 0] = -np.inf
            largest[:-1] = sign * loss[h] + np.maximum.reduceat(later, starts)
        extent += largest[:-1][train.initial > 0].max()
    return float(extent)
