"""Lemma 2: the gap's extrinsic and intrinsic parts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ratlib import solve
from ratlib.checks import Floats
from ratlib.episodes import as_episodes
from ratlib.mdp import MDP
from ratlib.rationality import reference_steps


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Lemma 2's suprema over all policies. The gap is at most ``2 * (extrinsic + intrinsic)``.

    Attributes:
        extrinsic: The part due to the shift between the models, summed over steps.
        intrinsic: The part due to the logged states, summed over steps.
        extrinsic_by_step: Its terms, shaped (H,).
        intrinsic_by_step: Likewise.
    """

    extrinsic: float
    intrinsic: float
    extrinsic_by_step: Floats
    intrinsic_by_step: Floats


def _supremum(g: Floats) -> float:
    """The largest ``|sum of g[s, policy(s)]|``. Each state can pick its action separately."""
    return max(g.max(axis=1).sum(), -g.min(axis=1).sum())


def decompose(
    policy: Any, deploy: MDP, train: MDP, episodes: Any, reference: str = "deployment"
) -> Decomposition:
    """Lemma 2, computed exactly. The arguments are as for ``measure``.

    >>> from ratlib import MDP
    >>> bandit = MDP([[[1], [1]]], rewards=[[1, 0]], initial=[1], horizon=1)
    >>> parts = decompose([1], bandit, bandit.with_slip(0.5), [[0]])
    >>> parts.extrinsic, parts.intrinsic
    (0.25, 0.0)
    """
    training_steps = reference_steps(deploy, train, reference)
    logged = as_episodes(episodes, train).frequencies(train)
    deployed, trained = (solve.state_distributions(m, policy)[..., None] for m in (deploy, train))
    extrinsic, intrinsic = np.zeros((2, deploy.horizon))
    for (h, q_deploy, _), step in zip(solve.optimal_steps(deploy), training_steps, strict=True):
        extrinsic[h] = _supremum(deployed[h] * q_deploy - trained[h] * step.q)
        intrinsic[h] = _supremum((trained[h] - logged[h : h + 1].toarray().T) * step.q)
    return Decomposition(float(extrinsic.sum()), float(intrinsic.sum()), extrinsic, intrinsic)
