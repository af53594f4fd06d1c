"""Definitions 5 to 12 of the paper, and the special case of its Appendix E.2.

``reference`` says what Q* means in training. With ``"deployment"`` it is the value there of
deployment's optimal policy, whose actions count as the rational ones: the paper's formal
definition. With ``"training"`` it is training's own optimum.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ratlib import checks, solve
from ratlib.checks import Floats, Ints
from ratlib.episodes import Episodes, as_episodes, read_episodes
from ratlib.mdp import MDP, check_comparable
from ratlib.policies import as_policy, probabilities, q_table
from ratlib.solve import Step

REFERENCES = ("deployment", "training")


class Ledger(NamedTuple):
    """A risk, split two ways."""

    by_step: Floats  # (H,)
    by_decision: Floats  # (S, A)
    visits: Floats  # (S, A): how often each decision is made in an episode
    rational: Ints  # (S, A): the rational action at the step where the decision costs most

    @property
    def risk(self) -> float:
        return float(self.by_step.sum())


def reference_steps(deploy: MDP, train: MDP, reference: str) -> Iterator[Step]:
    """Q* in training and the rational policy that goes with it, from the last step back."""
    check_comparable(deploy, train)
    if checks.choice("reference", reference, REFERENCES) == "training" or train is deploy:
        return solve.optimal_steps(train)
    return solve.policy_steps(train, (step.policy for step in solve.optimal_steps(deploy)))


def _loss(step: Step) -> Floats:
    value = step.value[:, None]
    loss = value - step.q
    return loss * (np.abs(loss) > solve.TIE_TOLERANCE * np.abs(value))  # A tie loses exactly 0.


def _ledger(mdp: MDP, steps: Iterable[Step], weights: Callable[[int], Floats]) -> Ledger:
    """Add up the losses, weighting each decision at step h by the (S, A) ``weights(h)``."""
    by_step, rational = np.zeros(mdp.horizon), np.zeros(mdp.shape, dtype=np.int64)
    by_decision, visits, worst = np.zeros((3, *mdp.shape))
    for step in steps:
        weight = weights(step.h)
        cost = weight * _loss(step)
        by_step[step.h] = cost.sum()
        by_decision += cost
        visits += weight
        best = step.policy.argmax(axis=1)
        np.copyto(rational, best[:, None], where=np.abs(cost) > worst)
        worst = np.maximum(worst, np.abs(cost))
    return Ledger(by_step, by_decision, visits, rational)


def expected_ledger(policy: Floats, walker: Floats, mdp: MDP, steps: Iterable[Step]) -> Ledger:
    """The losses of ``policy`` in the states that ``walker`` visits; both are (H, S, A)."""
    where = solve.distributions_of(mdp, walker)
    return _ledger(mdp, steps, lambda h: where[h, :, None] * policy[h])


def empirical_ledger(
    policy: Floats | None, log: Episodes, mdp: MDP, steps: Iterable[Step]
) -> Ledger:
    """The losses in the logged states: of ``policy``, or without one, of the logged actions."""
    where = log.frequencies(mdp, by_action=policy is None)

    def weights(h: int) -> Floats:
        row = where[h : h + 1].toarray()[0]
        return row.reshape(mdp.shape) if policy is None else row[:, None] * policy[h]

    return _ledger(mdp, steps, weights)


def rational_policy(deploy: MDP) -> Floats:
    """Definition 5: uniform over the actions that maximise Q*, shaped (H, S, A)."""
    return solve.stacked(deploy, (step.policy for step in solve.optimal_steps(deploy)))


def reference_q(deploy: MDP, train: MDP, reference: str = "deployment") -> Floats:
    """Q* in training, shaped (H, S, A)."""
    return solve.stacked(deploy, (step.q for step in reference_steps(deploy, train, reference)))


def value_loss(deploy: MDP, train: MDP | None = None, reference: str = "deployment") -> Floats:
    """Definition 6: each action's loss, shaped (H, S, A); with ``train``, its loss in training.

    >>> from ratlib import from_gymnasium
    >>> value_loss(from_gymnasium("CliffWalking-v1", 100))[0, 36].tolist()
    [0.0, 100.0, 1.0, 1.0]
    """
    return solve.stacked(deploy, map(_loss, reference_steps(deploy, train or deploy, reference)))


def expected_loss(policy: Any, deploy: MDP) -> Floats:
    """Definition 7: the mean loss at each step of deployment, shaped (H,)."""
    table = as_policy(policy, deploy)
    return expected_ledger(table, table, deploy, solve.optimal_steps(deploy)).by_step


def empirical_loss(
    policy: Any, deploy: MDP, train: MDP, episodes: Any, reference: str = "deployment"
) -> Floats:
    """Definition 8: the policy's mean loss at each step over the logged states, shaped (H,)."""
    steps = reference_steps(deploy, train, reference)
    log = as_episodes(episodes, train)
    return empirical_ledger(as_policy(policy, train), log, train, steps).by_step


def expected_risk(policy: Any, deploy: MDP) -> float:
    """Definition 9: the sum of the expected losses."""
    return float(expected_loss(policy, deploy).sum())


def empirical_risk(
    policy: Any, deploy: MDP, train: MDP, episodes: Any, reference: str = "deployment"
) -> float:
    """Definition 10: the sum of the empirical losses."""
    return float(empirical_loss(policy, deploy, train, episodes, reference).sum())


def asymptotic_gap(
    policy: Any, deploy: MDP, train: MDP, reference: str = "deployment", *, behaviour: Any = None
) -> float:
    """Definition 11, when every episode comes from ``behaviour`` (by default ``policy``).

    If the behaviour never settles, the limit need not exist.
    """
    steps, table = reference_steps(deploy, train, reference), as_policy(policy, train)
    walker = table if behaviour is None else as_policy(behaviour, train)
    return abs(expected_risk(policy, deploy) - expected_ledger(table, walker, train, steps).risk)


def value_metric(q: Any, episodes: Any, policy: Any = None) -> float:
    """Definition 12: the empirical risk by an agent's own Q-values. It needs no model.

    It scores ``policy`` on the logged states or, without one, the logged actions. A policy
    that is greedy in ``q`` scores zero however wrong ``q`` is. Without a model no terminal
    state can be recognised, so list only the states acted in.

    >>> value_metric([[1, 4], [2, 0]], [[(0, 0), (1, 1)], [(0, 1)]])
    2.5
    """
    table, log = q_table(q), read_episodes(episodes)
    horizon = int(log.lengths.max())
    if table.ndim == 3:
        horizon = len(table)
    elif np.ndim(policy) == 3:
        horizon = len(policy)
    shape = (horizon, *table.shape[-2:])
    cells = log.check(*shape).steps, log.states
    values = np.broadcast_to(table, shape)[cells]
    loss = values.max(axis=1, keepdims=True) - values
    if policy is None:
        return float(loss[np.arange(len(loss)), log.taken()].sum() / len(log))
    return float((loss * probabilities(policy, *shape)[cells]).sum() / len(log))


def special_risk(policy: Any, deploy: MDP) -> float:
    """R* of Appendix E.2: the policy's losses in the states that the optimal policy visits."""
    table, steps = as_policy(policy, deploy), solve.optimal_steps(deploy)
    return expected_ledger(table, rational_policy(deploy), deploy, steps).risk
