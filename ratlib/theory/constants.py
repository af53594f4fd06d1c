"""The constants of Assumptions 2 to 6, measured over the states that can be reached."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from ratlib import solve
from ratlib.checks import Floats
from ratlib.episodes import as_episodes
from ratlib.mdp import MDP
from ratlib.policies import as_policy
from ratlib.rationality import reference_q
from ratlib.theory import distances, sampling
from ratlib.theory.complexity import rademacher


@dataclass(frozen=True)
class Constants:
    """All that the paper's bounds need.

    Attributes:
        start_distance: W1 between the start distributions.
        kernel_distance: W1(p†, p).
        value_lipschitz: The least L_s of Assumption 2.
        transition_lipschitz: The least L_p of Assumption 3 for this policy, which is all that
            the proofs use. It is infinite if equal kernels drive the distributions apart.
        policy_lipschitz: A lower and an upper bound on L_Π of Assumption 4. Bounds use the upper.
        reward_shift: φ, the largest difference between the two models' mean rewards.
        reward_range: The least and the greatest mean reward, with 0 if episodes can end.
        rademacher: The empirical Rademacher complexity, summed over steps.
        kl_step: The largest KL divergence between successive behaviour policies.
        starts_uniform: Whether the first behaviour policy is uniform, as Lemma 7 assumes.
        complete: Whether the episodes could be whole episodes of the training model.
    """

    horizon: int
    n_actions: int
    n_episodes: int
    start_distance: float
    kernel_distance: float
    value_lipschitz: float
    transition_lipschitz: float
    policy_lipschitz: tuple[float, float]
    reward_shift: float
    reward_range: tuple[float, float]
    rademacher: float
    kl_step: float
    starts_uniform: bool
    complete: bool


def constants(
    policy: Any,
    deploy: MDP,
    train: MDP,
    episodes: Any,
    reference: str = "deployment",
    *,
    metric: Any = "discrete",
    behaviour: Any = None,
) -> Constants:
    """Measure the constants.

    ``metric`` is as for ``state_metric``, and the other arguments as for ``sharp_bound``.
    """
    q = np.pad(reference_q(deploy, train, reference), ((0, 0), (0, 1), (0, 0)))  # "Ended" has 0.
    log, table = as_episodes(episodes, train), as_policy(policy, train)
    matrix, live = distances.state_metric(metric, deploy, train), solve.reachable(deploy, train)
    best, worst = q.max(axis=2), q.min(axis=2)

    deployed, trained = (solve.distributions_of(model, table) for model in (deploy, train))
    apart = [distances.moved(np.append(d, -d.sum()), matrix) for d in deployed - trained]
    growth = np.diff(apart).max(initial=0)
    kernel = distances.kernel_distance(deploy, train, metric)
    expands = growth > 1e-12 * matrix.max()

    rewards = np.pad([deploy.rewards, train.rewards], ((0, 0), (0, 1), (0, 0)))[:, live]
    kl_step, first = 0.0, table
    if behaviour is not None:
        first = next(sampling.behaviours(behaviour, train, log))
        pairs = pairwise(sampling.behaviours(behaviour, train, log))
        kl_step = max((_largest_kl(new, old) for old, new in pairs), default=0.0)
    return Constants(
        horizon=train.horizon,
        n_actions=train.n_actions,
        n_episodes=len(log),
        start_distance=apart[0],
        kernel_distance=kernel,
        value_lipschitz=_value_lipschitz(best[:, live], worst[:, live], matrix[np.ix_(live, live)]),
        transition_lipschitz=float(growth / kernel) if kernel else math.inf if expands else 0.0,
        policy_lipschitz=_policy_lipschitz(train, best, worst, live),
        reward_shift=float(np.abs(rewards[0] - rewards[1]).max()),
        reward_range=(float(rewards.min()), float(rewards.max())),
        rademacher=float(rademacher(deploy, train, log, reference).sum()),
        kl_step=kl_step,
        starts_uniform=bool(np.allclose(first, 1 / train.n_actions)),
        complete=sampling.is_complete(log, train),
    )


def _largest_kl(new: Floats, old: Floats) -> float:
    steps = 1 if new.strides[0] == old.strides[0] == 0 else None  # Stationary: one step will do.
    return float(special.rel_entr(new[:steps], old[:steps]).sum(axis=2).max())


def _value_lipschitz(best: Floats, worst: Floats, metric: Floats) -> float:
    """A policy can take the best action in one state and the worst in another."""
    closeness = np.divide(1, metric, out=np.zeros_like(metric), where=metric > 0)
    steps = zip(best, worst, strict=True)
    return max(float(((high[:, None] - low) * closeness).max()) for high, low in steps)


def _policy_lipschitz(
    train: MDP, best: Floats, worst: Floats, live: np.ndarray
) -> tuple[float, float]:
    """Above, by coupling. Below, by the policies that push a function's mean furthest apart."""
    spans = best[:, live].max(axis=1) - worst[:, live].min(axis=1)
    lower = 0.0
    for h in (2**k for k in range((train.horizon - 1).bit_length())):
        values = np.column_stack([best[h], worst[h], -best[h], -worst[h]])[:-1]
        for _ in range(h):
            values = solve.next_mean(train, values).max(axis=1)
        extremes = train.initial @ values
        lower = max(lower, float((extremes[:2] + extremes[2:]).max()))
    return lower, float((np.arange(train.horizon) * spans).max())
