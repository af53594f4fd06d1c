"""Empirical Rademacher complexity (Definition 4) of the value class at each step."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ratlib import checks
from ratlib.checks import Floats
from ratlib.episodes import as_episodes
from ratlib.mdp import MDP
from ratlib.policies import as_policy
from ratlib.rationality import reference_q
from ratlib.solve import average


class Estimate(NamedTuple):
    value: float
    standard_error: float


def mean_walk(n: np.ndarray) -> Floats:
    """The mean absolute sum of ``n`` random signs.

    >>> mean_walk(np.arange(5)).round(9).tolist()
    [0.0, 1.0, 1.0, 1.5, 1.5]
    """
    pairs = (n + 1) // 2  # The mean is 2k C(2k, k) / 4^k for n = 2k - 1 and n = 2k.
    return 2 * pairs * special.poch(pairs + 1, -0.5) / np.sqrt(np.pi)


def half_spread(q: Floats) -> Floats:
    """Half the distance from the best action's value to the worst's."""
    return np.ptp(q, axis=-1) / 2


def rademacher(deploy: MDP, train: MDP, episodes: Any, reference: str = "deployment") -> Floats:
    """The exact complexity of the class of all policies, at each step; shaped (H,)."""
    spread, log = half_spread(reference_q(deploy, train, reference)), as_episodes(episodes, train)
    visits = log.frequencies(train).tocoo()
    terms = spread[visits.coords] * mean_walk(np.rint(visits.data * len(log)))
    return np.bincount(visits.row, terms, minlength=train.horizon) / len(log)


def rademacher_of_class(
    policies: Any,
    deploy: MDP,
    train: MDP,
    episodes: Any,
    rng: np.random.Generator,
    reference: str = "deployment",
    draws: int = 1000,
) -> Estimate:
    """The complexity of a finite class of policies, summed over steps, by Monte Carlo.

    A bound may use it only if the class was chosen without seeing the episodes.
    """
    q, log = reference_q(deploy, train, reference), as_episodes(episodes, train)
    tables = [as_policy(policy, train) for policy in policies]
    if not tables:
        raise ValueError("the class has no policies")
    visits, totals = log.frequencies(train), np.zeros(checks.whole("draws", draws, 2))
    for h in range(log.lengths.max()):
        row = visits[h : h + 1]
        states, counts = row.indices, np.rint(row.data * len(log)).astype(int)
        values = np.array([average(table[h, states], q[h, states]) for table in tables])
        values -= values[0].copy()  # A shared offset adds noise and nothing to the mean.
        sign_sums = 2 * rng.binomial(counts, 0.5, (draws, len(counts))) - counts
        totals += (sign_sums @ values.T).max(axis=1) / len(log)
    return Estimate(float(totals.mean()), float(totals.std(ddof=1) / np.sqrt(draws)))
