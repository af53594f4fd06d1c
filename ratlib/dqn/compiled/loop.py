"""The compiled training loop. It draws the same random numbers as the PyTorch one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratlib.checks import Ints
from ratlib.dqn.compiled.network import Network, forward, network, tabulate, update, value
from ratlib.dqn.compiled.vector import entry_point, kernel
from ratlib.dqn.config import Config, Floats32, draw_slips, streams
from ratlib.dqn.record import Episode
from ratlib.mdp import MDP, Outcomes

STEPS_PER_CALL = 1000  # Python sees Ctrl-C only between calls.


class Memory(NamedTuple):
    """The replay, and the target network: a table, since it is frozen between syncs."""

    replay: Ints  # Indices into the MDP's outcomes...
    chosen: Ints  # ...and the actions that the agent chose, whatever slip executed
    target_q: Floats32
    target_value: Floats32
    states: Ints  # One batch
    actions: Ints
    targets: Floats32
    warmup_steps: int
    target_period: int


@kernel
def _greedy_action(net: Network, state: int) -> int:
    net.states[0] = state
    forward(net, 1)
    best, best_value = 0, value(net.head, net.second.output, 0, 0)
    for action in range(1, len(net.head.scale)):
        q = value(net.head, net.second.output, 0, action)
        if q > best_value:
            best, best_value = action, q
    return best


@entry_point
def _sync(net: Network, memory: Memory) -> None:
    tabulate(net, memory.target_q)
    for state in range(len(memory.target_q)):
        memory.target_value[state] = memory.target_q[state].max()


@entry_point
def _play(
    net: Network,
    memory: Memory,
    outcomes: Outcomes,
    offsets: Ints,
    rng: np.random.Generator,
    exploration: float,
    slip: float,
    state: int,
    steps: int,
    visited: NDArray[np.int32],
) -> tuple[int, int, float]:
    """Act and learn until ``visited`` is full or the episode ends.

    Returns the steps taken, the next state (-1 once ended) and the reward.
    """
    n_actions, reward = len(net.head.scale), 0.0
    for taken in range(len(visited)):
        visited[taken] = state
        explores = rng.random() < exploration
        action = int(rng.random() * n_actions) if explores else _greedy_action(net, state)
        executed = int(rng.random() * n_actions) if rng.random() < slip else action
        pair, left = state * n_actions + executed, rng.random()
        outcome = offsets[pair]
        while outcome < offsets[pair + 1] - 1 and left >= outcomes.probability[outcome]:
            left -= outcomes.probability[outcome]
            outcome += 1
        memory.replay[steps % len(memory.replay)] = outcome
        memory.chosen[steps % len(memory.replay)] = action
        steps += 1

        if steps >= memory.warmup_steps:
            for n in range(len(memory.states)):
                slot = int(rng.random() * min(steps, len(memory.replay)))
                past = memory.replay[slot]
                memory.states[n] = outcomes.pair[past] // n_actions
                memory.actions[n] = memory.chosen[slot]
                memory.targets[n] = outcomes.reward[past]
                if not outcomes.ended[past]:
                    memory.targets[n] += memory.target_value[outcomes.successor[past]]
            update(net, memory.states, memory.actions, memory.targets)
        if steps % memory.target_period == 0:
            _sync(net, memory)

        reward += outcomes.reward[outcome]
        if outcomes.ended[outcome]:
            return taken + 1, -1, reward
        state = outcomes.successor[outcome]
    return len(visited), state, reward


def learn(config: Config, mdp: MDP) -> Iterator[Episode]:
    """Train on ``mdp`` with the config's slip, and yield each episode as it ends."""
    net, rng, steps = network(config, *mdp.shape), streams(config).steps, 0
    replay, chosen = np.zeros((2, config.replay_size), dtype=np.int64)
    states, actions = np.zeros((2, config.batch_size), dtype=np.int64)
    memory = Memory(
        replay, chosen, np.zeros(mdp.shape, np.float32), np.zeros(mdp.n_states, np.float32),
        states, actions, np.zeros(config.batch_size, np.float32),
        config.warmup_steps, config.target_period,
    )  # fmt: skip
    _sync(net, memory)

    def q_table() -> Floats32:
        table = np.empty(mdp.shape, dtype=np.float32)
        tabulate(net, table)
        return table

    starts = np.cumsum(mdp.initial)
    for number, slip in enumerate(draw_slips(config)[0], start=1):
        state = int(np.searchsorted(starts, rng.random() * starts[-1], side="right"))
        visited, length, reward = np.empty(mdp.horizon, dtype=np.int32), 0, 0.0
        while state >= 0 and length < mdp.horizon:
            taken, state, gained = _play(
                net, memory, mdp.outcomes, mdp.offsets, rng, config.exploration(number), slip,
                state, steps, visited[length : length + STEPS_PER_CALL],
            )  # fmt: skip
            length, steps, reward = length + taken, steps + taken, reward + gained
        updates = max(0, steps - config.warmup_steps + 1)
        yield Episode(visited[:length].copy(), reward, updates, q_table)
