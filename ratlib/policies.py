"""Agents in the forms that people have them, turned into one checked form."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ratlib import checks
from ratlib.checks import Floats
from ratlib.mdp import MDP

AXES = ("step", "state", "action")
_USE_GREEDY = "; if these are Q-values, pass ratlib.greedy(q)"


def greedy(q: Any, *, n_states: int | None = None, fill: float | None = None) -> np.ndarray:
    """The policy that takes the best action under ``q``. The first action wins a tie.

    Args:
        q: Q-values: an (S, A) or (H, S, A) array, a dict from state to row, or a torch module
            that reads one-hot states.
        n_states: S, where a dict or a module does not show it.
        fill: The value of every action in the states that a dict lacks.

    Returns:
        Actions shaped (S,), or for (H, S, A) values, probabilities of that shape.

    >>> greedy({0: [0.0, 2.0], 2: [1.0, 1.0]}, fill=0).tolist()
    [1, 0, 0]
    """
    table = q_table(q, n_states, fill)
    best = table.argmax(axis=-1)
    return best if table.ndim == 2 else one_hot(best, table.shape[-1])


def epsilon_greedy(q: Any, exploration: float, **options: Any) -> Floats:
    """A uniformly random action with probability ``exploration``, else as ``greedy``.

    >>> epsilon_greedy([[0, 1]], 0.5).tolist()
    [[0.25, 0.75]]
    """
    exploration = checks.number("exploration", exploration, 0, 1)
    table = q_table(q, **options)
    n_actions = table.shape[-1]
    return (1 - exploration) * one_hot(table.argmax(axis=-1), n_actions) + exploration / n_actions


def softmax(q: Any, temperature: float, **options: Any) -> Floats:
    """Probabilities in proportion to ``exp(q / temperature)``. Options are as for ``greedy``.

    >>> softmax([[3, 3, 1]], 1e-7).tolist()
    [[0.5, 0.5, 0.0]]
    """
    if checks.number("temperature", temperature) == 0:
        raise ValueError("temperature must be above 0; for the limit, use ratlib.greedy")
    table = q_table(q, **options)
    with np.errstate(over="ignore"):
        weights = np.exp((table - table.max(axis=-1, keepdims=True)) / temperature)
    return weights / weights.sum(axis=-1, keepdims=True)


def one_hot(actions: np.ndarray, n_actions: int) -> Floats:
    return (actions[..., None] == np.arange(n_actions)).astype(float)


def q_table(q: Any, n_states: int | None = None, fill: float | None = None) -> Floats:
    """Any accepted form of Q-values as a finite array."""
    if n_states is not None:
        checks.whole("n_states", n_states)
    if isinstance(q, Mapping):
        q = _dict_rows(q, n_states, fill)
    elif _is_module(q):
        q = _module_rows(q, n_states)
    table = checks.floats("Q-values", q)
    if table.ndim not in (2, 3) or table.size == 0:
        raise ValueError(f"Q-values must be shaped (S, A) or (H, S, A), not {table.shape}")
    if n_states not in (None, table.shape[-2]):
        raise ValueError(f"the Q-values cover {table.shape[-2]} states, not {n_states}")
    return checks.finite("Q-values", table, AXES[-table.ndim :])


def as_policy(policy: Any, mdp: MDP) -> Floats:
    """Probabilities shaped (H, S, A). A stationary policy is a view, and takes no more memory."""
    return probabilities(policy, mdp.horizon, *mdp.shape)


def probabilities(policy: Any, horizon: int, n_states: int, n_actions: int) -> Floats:
    """As ``as_policy``, for when there is no model."""
    shape = (horizon, n_states, n_actions)
    if hasattr(policy, "predict") and hasattr(policy, "observation_space"):
        policy = _stable_baselines(policy, n_states, n_actions)
    elif _is_module(policy):
        raise ValueError("a torch module gives Q-values, not actions: pass ratlib.greedy(module)")
    elif isinstance(policy, Mapping):
        _refuse_missing(policy, n_states, "give an action for each" + _USE_GREEDY)
        policy = [policy[state] for state in range(n_states)]
    elif callable(policy):
        policy = _ask(policy, n_states)
    table = checks.floats("the policy", policy)
    if table.shape == (n_states,):
        for state in np.flatnonzero(~np.isin(table, np.arange(n_actions)))[:1]:
            raise ValueError(
                f"the policy takes action {table[state]:g} in state {state}, "
                f"but actions run from 0 to {n_actions - 1}"
            )
        table = one_hot(table, n_actions)
    elif table.shape in (shape, shape[1:]):
        table = checks.distributions("the policy", table, AXES[-table.ndim :], _USE_GREEDY)
    else:
        hint = ""
        if table.ndim in (1, 2) and len(table) < n_states:
            hint = (
                f"; states {len(table)} to {n_states - 1} are missing "
                f"(for a dict, use greedy(q, n_states={n_states}, fill=0))"
            )
        raise ValueError(
            f"the policy must be actions shaped ({n_states},) or probabilities shaped "
            f"{shape[1:]} or {shape}, not {table.shape}{hint}"
        )
    return np.broadcast_to(table, shape)


def _is_module(thing: Any) -> bool:
    return hasattr(thing, "forward") and hasattr(thing, "parameters")


def _refuse_missing(rows: Mapping[Any, Any], n_states: int, remedy: str) -> None:
    if missing := [state for state in range(n_states) if state not in rows]:
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        raise ValueError(f"the dict lacks states {str(missing[:20])[1:-1]}{more}; {remedy}")


def _dict_rows(rows: Mapping[Any, Any], n_states: int | None, fill: float | None) -> list[Any]:
    if not rows:
        raise ValueError("the dict of Q-values is empty")
    needed = 1 + max(checks.whole("a state in the dict", state, 0) for state in rows)
    if n_states is not None and needed > n_states:
        raise ValueError(f"the dict has state {needed - 1}, but n_states is {n_states}")
    size, shape = n_states or needed, np.shape(next(iter(rows.values())))
    checks.fits("the dict of Q-values", size, *shape)
    if fill is None:
        _refuse_missing(rows, size, "pass fill=0, or another value, to fill them")
    for state, row in rows.items():
        if np.ndim(row) != 1 or np.shape(row) != shape:
            raise ValueError(f"state {state} must have one value per action, not {row!r}")
    return [rows[state] if state in rows else np.full(shape, fill) for state in range(size)]


def _module_rows(module: Any, n_states: int | None) -> Any:
    import torch

    layers = [layer for layer in module.modules() if hasattr(layer, "in_features")]
    if n_states is None and not layers:
        raise ValueError("the module has no linear layer to show its input size; pass n_states")
    size = n_states or layers[0].in_features
    like = next(module.parameters(), torch.zeros(0))
    modes = {layer: layer.training for layer in module.modules()}
    try:
        module.eval()
        with torch.no_grad():
            batches = torch.arange(size).split(256)
            inputs = (torch.nn.functional.one_hot(batch, size).to(like) for batch in batches)
            return torch.cat([module(batch) for batch in inputs]).cpu().double()
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"the module must map {size} one-hot states to values: {error}") from None
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def _ask(agent: Callable[[int], Any], n_states: int) -> list[Any]:
    answers = []
    for state in range(n_states):
        answer = checks.floats(f"the agent's answer in state {state}", agent(state))
        if answer.size != 1:
            raise ValueError(f"the agent must return one action, not {answer} in state {state}")
        answers.append(answer.item())
    return answers


def _stable_baselines(model: Any, n_states: int, n_actions: int) -> Any:
    """A DQN's deterministic actions, or an actor-critic's action probabilities."""
    import torch

    sizes = [getattr(space, "n", None) for space in (model.observation_space, model.action_space)]
    if sizes != [n_states, n_actions]:
        raise ValueError(
            f"the agent has the spaces {model.observation_space} and {model.action_space}, "
            f"but the model has {n_states} states and {n_actions} actions"
        )
    net = getattr(model, "policy", model)
    if not hasattr(net, "q_net") and not hasattr(net, "get_distribution"):
        raise ValueError(f"cannot read a {type(model).__name__}; pass a callable instead")
    for name, weights in net.named_parameters():
        if not torch.isfinite(weights).all():
            raise ValueError(f"the agent has diverged: {name} holds NaN or infinity")
    net.set_training_mode(False)  # As its own predict does
    batches = torch.arange(n_states, device=net.device).split(256)
    with torch.no_grad():
        if hasattr(net, "q_net"):
            return greedy(torch.cat([net.q_net(batch) for batch in batches]))
        return torch.cat([net.get_distribution(batch).distribution.probs for batch in batches])
