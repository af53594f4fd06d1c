"""The DQN in PyTorch: the definition that the compiled learner is tested against."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from ratlib.dqn.config import Config, Floats32, draw_slips, draw_weights, streams
from ratlib.dqn.record import Episode
from ratlib.mdp import MDP


def network(config: Config, n_states: int, n_actions: int) -> nn.Sequential:
    """One-hot state, two hidden layers with ReLU, and one output per action."""
    layers: list[nn.Module] = []
    for weight, bias in draw_weights(config, n_states, n_actions):
        if layers and config.variant == "layer_norm":
            layers.append(nn.LayerNorm(config.hidden))
        if layers:
            layers.append(nn.ReLU())
        linear = nn.Linear(weight.shape[1], len(bias), device="meta")  # No global seed is used.
        linear.weight = nn.Parameter(torch.from_numpy(weight))
        linear.bias = nn.Parameter(torch.from_numpy(bias))
        layers.append(weight_norm(linear) if config.variant == "weight_norm" else linear)
    return nn.Sequential(*layers)


def td_targets(rewards: Tensor, next_q: Tensor, ended: Tensor) -> Tensor:
    """Undiscounted targets. An episode that the horizon cuts has not ended, so it bootstraps."""
    return rewards + (1 - ended) * next_q.amax(dim=1)


def loss(online: nn.Module, inputs: Tensor, actions: Tensor, targets: Tensor, l2: float) -> Tensor:
    """The mean squared TD error, plus the l2 penalty on all parameters."""
    error = nn.functional.mse_loss(online(inputs).gather(1, actions[:, None])[:, 0], targets)
    return error + l2 * sum(p.square().sum() for p in online.parameters()) if l2 else error


def learn(config: Config, mdp: MDP, device: str = "cpu") -> Iterator[Episode]:
    """Train on ``mdp`` with the config's slip, and yield each episode as it ends."""
    one_hot = _identity(mdp.n_states, device)
    online = network(config, *mdp.shape).to(device)
    target = copy.deepcopy(online).requires_grad_(False)
    optimiser = torch.optim.Adam(online.parameters(), lr=config.learning_rate)
    replay = np.zeros((config.replay_size, 5), dtype=np.float32)
    rng, steps, updates = streams(config).steps, 0, 0

    def q_table() -> Floats32:
        return online(one_hot).detach().cpu().numpy()

    for number, slip in enumerate(draw_slips(config)[0], start=1):
        state, ended, total = _draw(mdp.initial, rng), False, 0.0
        visited: list[int] = []
        while not ended and len(visited) < mdp.horizon:
            visited.append(state)
            if rng.random() < config.exploration(number):
                action = int(rng.random() * mdp.n_actions)
            else:
                action = int(online(one_hot[state]).argmax())
            executed = int(rng.random() * mdp.n_actions) if rng.random() < slip else action
            successor, reward, ended = _step(mdp, state, executed, rng)
            replay[steps % len(replay)] = state, action, reward, successor, ended
            state, steps, total = successor, steps + 1, total + reward

            if steps >= config.warmup_steps:
                slots = (rng.random(config.batch_size) * min(steps, len(replay))).astype(int)
                s, a, r, s_next, done = torch.from_numpy(replay[slots]).to(device).T
                targets = td_targets(r, target(one_hot[s_next.long()]), done)
                optimiser.zero_grad()
                loss(online, one_hot[s.long()], a.long(), targets, config.l2 or 0.0).backward()
                optimiser.step()
                updates += 1
            if steps % config.target_period == 0:
                target.load_state_dict(online.state_dict())
        yield Episode(np.array(visited, dtype=np.int32), total, updates, q_table)


def _identity(size: int, device: str) -> Tensor:
    try:
        return torch.eye(size, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"cannot use the device {device!r}: {error}") from None


def _draw(probabilities: np.ndarray, rng: np.random.Generator) -> int:
    cumulative = np.cumsum(probabilities)
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right"))


def _step(mdp: MDP, state: int, action: int, rng: np.random.Generator) -> tuple[int, float, bool]:
    o, pair = mdp.outcomes, state * mdp.n_actions + action
    first, stop = mdp.offsets[pair : pair + 2]
    i = first + _draw(o.probability[first:stop], rng)
    return int(o.successor[i]), float(o.reward[i]), bool(o.ended[i])
