"""The episodic Markov decision process, validated once and then frozen, and its shifts."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ratlib import checks
from ratlib.checks import Floats, Ints


class Outcomes(NamedTuple):
    """All that can follow each state and action, one entry per joint outcome."""

    pair: Ints  # state * n_actions + action
    probability: Floats
    successor: Ints
    reward: Floats
    ended: NDArray[np.bool_]

    def take(self, index: NDArray[Any]) -> "Outcomes":
        return Outcomes._make(column[index] for column in self)


class Layout(NamedTuple):
    """What the states and actions of a known environment mean."""

    name: str
    actions: tuple[str, ...]
    axes: tuple[str, ...]
    coordinates: Ints  # (S, len(axes)); the first two axes are row and column
    tiles: tuple[str, ...]  # The map, one string per row


class MDP:
    """A finite episodic MDP whose dynamics are the same at every step.

    Args:
        transitions: Successor probabilities, shaped (S, A, S). SciPy sparse input is one
            (S * A, S) matrix with row ``s * A + a``, or a list of A matrices shaped (S, S).
        rewards: Rewards, shaped (S, A).
        initial: The start distribution, shaped (S,).
        horizon: The number of steps H in an episode.

    To end an episode early, lead it to a state that stays put and pays nothing.

    >>> stay_or_swap = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    >>> MDP(stay_or_swap, rewards=[[0, 0], [1, 0]], initial=[1, 0], horizon=3)
    MDP(2 states, 2 actions, horizon 3)
    """

    outcomes: Outcomes
    initial: Floats
    horizon: int
    n_states: int
    n_actions: int
    layout: Layout | None

    def __init__(self, transitions: Any, rewards: ArrayLike, initial: ArrayLike, horizon: int):
        table = checks.floats("rewards", rewards)
        if table.ndim != 2 or table.size == 0:
            raise ValueError(f"rewards must be shaped (states, actions), not {table.shape}")
        checks.finite("rewards", table, ("state", "action"))
        matrix = _pair_matrix(transitions, *table.shape)
        pair, successor = matrix.row.astype(np.int64), matrix.col.astype(np.int64)
        ended = np.zeros(len(pair), dtype=bool)
        outcomes = Outcomes(pair, matrix.data.astype(float), successor, table.ravel()[pair], ended)
        self._freeze(outcomes, table.shape, initial, horizon, None)

    @classmethod
    def from_outcomes(
        cls,
        outcomes: Outcomes,
        shape: tuple[int, int],
        initial: ArrayLike,
        horizon: int,
        layout: Layout | None = None,
    ) -> "MDP":
        """Build a model with ``shape`` = (S, A) from joint outcomes; repeats add up."""
        mdp = cls.__new__(cls)
        mdp._freeze(outcomes, shape, initial, horizon, layout)
        return mdp

    def _freeze(
        self,
        outcomes: Outcomes,
        shape: tuple[int, ...],
        initial: ArrayLike,
        horizon: int,
        layout: Layout | None,
    ) -> None:
        n_states, n_actions = shape
        start = checks.floats("initial", initial)
        if start.shape != (n_states,):
            raise ValueError(f"initial must be shaped ({n_states},), not {start.shape}")
        start = checks.distributions("initial", start, ("state",))
        outcomes = _merged(_checked(outcomes, n_states, n_actions))
        for array in (*outcomes, start):
            array.flags.writeable = False
        vars(self).update(
            outcomes=outcomes,
            initial=start,
            horizon=checks.whole("horizon", horizon),
            n_states=n_states,
            n_actions=n_actions,
            layout=layout,
        )

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"an MDP is frozen; build a new one to change {name}")

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, horizon {self.horizon})"

    @property
    def shape(self) -> tuple[int, int]:
        """(S, A)."""
        return self.n_states, self.n_actions

    @cached_property
    def rewards(self) -> Floats:
        """The mean reward of each state and action, shaped (S, A)."""
        o = self.outcomes
        mean = np.bincount(o.pair, o.probability * o.reward).astype(float).reshape(self.shape)
        mean.flags.writeable = False
        return mean

    @cached_property
    def kernel(self) -> sparse.csr_array:
        """Successor probabilities, (S * A, S). A row lacks the chance that the episode ends."""
        o = self.outcomes.take(~self.outcomes.ended)
        shape = (self.n_states * self.n_actions, self.n_states)
        return sparse.csr_array((o.probability, (o.pair, o.successor)), shape=shape)

    @cached_property
    def offsets(self) -> Ints:
        """The outcomes of pair ``i`` lie from ``offsets[i]`` up to ``offsets[i + 1]``."""
        return np.searchsorted(self.outcomes.pair, np.arange(self.n_states * self.n_actions + 1))

    def with_slip(self, p: float) -> "MDP":
        """Algorithm 1: with probability ``p`` a uniformly random action replaces the chosen one.

        The kernel is linear in ``p``, so a slip drawn per episode has the mean kernel
        ``with_slip(mean slip)``.
        """
        p = checks.number("slip", p, 0, 1)
        o, n = self.outcomes, self.n_actions
        checks.fits("slip", len(o.pair), n, len(o))
        slipped = o.take(np.repeat(np.arange(len(o.pair)), n))
        chosen = np.tile(np.arange(n), len(o.pair))
        executed = slipped.pair % n
        weight = p / n + (1 - p) * (chosen == executed)
        return self._with(
            slipped._replace(
                pair=slipped.pair - executed + chosen, probability=slipped.probability * weight
            )
        )

    def with_initial(self, initial: ArrayLike) -> "MDP":
        """The same model with another start distribution, shaped (S,)."""
        return MDP.from_outcomes(self.outcomes, self.shape, initial, self.horizon, self.layout)

    def with_reward_shift(self, shift: ArrayLike) -> "MDP":
        """The same model with ``shift``, a number or an (S, A) array, added to the rewards."""
        added = checks.floats("shift", shift)
        if added.shape not in ((), self.shape):
            raise ValueError(f"shift must be a number or shaped {self.shape}, not {added.shape}")
        o = self.outcomes
        per_pair = np.broadcast_to(added, self.shape).ravel()
        return self._with(o._replace(reward=o.reward + per_pair[o.pair]))

    def _with(self, outcomes: Outcomes) -> "MDP":
        return MDP.from_outcomes(outcomes, self.shape, self.initial, self.horizon, self.layout)


def check_model(name: str, model: object) -> None:
    if not isinstance(model, MDP):
        kind = type(model).__name__
        raise ValueError(f"{name} must be an MDP, not {kind}; see ratlib.from_gymnasium")


def check_comparable(deploy: MDP, train: MDP) -> None:
    """Refuse two models that do not share their states, actions and horizon."""
    check_model("deploy", deploy)
    check_model("train", train)
    if (deploy.shape, deploy.horizon) != (train.shape, train.horizon):
        raise ValueError(f"deploy is {deploy} but train is {train}; the sizes must match")


def _pair_matrix(transitions: Any, n_states: int, n_actions: int) -> sparse.coo_array:
    """Any accepted form of ``transitions`` as one (S * A, S) matrix."""
    flat, cube = (n_states * n_actions, n_states), (n_states, n_actions, n_states)
    if isinstance(transitions, list | tuple) and any(map(sparse.issparse, transitions)):
        if [np.shape(m) for m in transitions] != [(n_states, n_states)] * n_actions:
            raise ValueError(f"transitions must list {n_actions} matrices shaped {cube[::2]}")
        return sparse.coo_array(sparse.hstack(transitions)).reshape(flat)
    if not sparse.issparse(transitions):
        transitions = checks.floats("transitions", transitions)
    elif transitions.shape == flat:
        return sparse.coo_array(transitions)
    if transitions.shape != cube:
        raise ValueError(
            f"transitions must be shaped {cube} to match rewards, or {flat} if sparse, "
            f"not {transitions.shape}"
        )
    return sparse.coo_array(transitions.reshape(flat))


def _checked(o: Outcomes, n_states: int, n_actions: int) -> Outcomes:
    """Valid outcomes, renormalised, without those of probability zero."""
    faults = (
        (~(o.probability >= 0), o.probability, "the probability {:g} is negative or NaN"),
        (~np.isfinite(o.reward), o.reward, "the reward {:g} is not finite"),
        ((o.successor < 0) | (o.successor >= n_states), o.successor, "{} is not a state"),
    )
    for wrong, column, message in faults:
        if wrong.any():
            state, action = divmod(o.pair[wrong][0], n_actions)
            raise ValueError(f"state {state}, action {action}: {message.format(column[wrong][0])}")
    totals = np.bincount(o.pair, o.probability, minlength=n_states * n_actions)
    for pair in np.flatnonzero(np.abs(totals - 1) > checks.SUM_TOLERANCE)[:1]:
        state, action = divmod(pair, n_actions)
        hint = "; let an unavailable action stay in place" if totals[pair] == 0 else ""
        raise ValueError(
            f"state {state}, action {action}: probabilities sum to {totals[pair]:g}, not 1{hint}"
        )
    return o._replace(probability=o.probability / totals[o.pair]).take(o.probability > 0)


def _merged(o: Outcomes) -> Outcomes:
    """Outcomes in order of pair, with identical ones added up."""
    o = o.take(np.lexsort((o.ended, o.reward, o.successor, o.pair)))
    differs = [column[1:] != column[:-1] for column in (o.pair, o.successor, o.reward, o.ended)]
    first = np.append(True, np.any(differs, axis=0))
    totals = np.bincount(np.cumsum(first) - 1, o.probability).astype(float)
    return o.take(first)._replace(probability=totals)
