"""Agents in the forms that people have them, turned into one checked form."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ratlib import checks
from ratlib.checks import Floats
from ratlib.mdp import MDP, check_model

AXES = ("step", "state", "action")
_USE_GREEDY = "; if these are Q-values, pass ratlib.greedy(q)"


def greedy(q: Any, *, n_states: int | None = None, fill: float | None = None) -> np.ndarray:
    """The policy that takes the best action under ``q``. The first action wins a tie.

    Args:
        q: Q-values: an (S, A) or (H, S, A) array, a dict from state to row, a torch module
            that reads one-hot states, or a Stable-Baselines3 DQN.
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
    elif isinstance(q, pd.DataFrame):
        q = _in_order(q)
    elif _is_module(q) or (is_stable_baselines(q) and hasattr(q, "q_net")):
        q = _module_rows(q, n_states)
    table = checks.floats("Q-values", q)
    if table.ndim not in (2, 3) or table.size == 0:
        raise ValueError(f"Q-values must be shaped (S, A) or (H, S, A), not {table.shape}")
    if n_states not in (None, table.shape[-2]):
        raise ValueError(f"the Q-values cover {table.shape[-2]} states, not {n_states}")
    return checks.finite("Q-values", table, AXES[-table.ndim :])


def as_policy(policy: Any, mdp: MDP) -> Floats:
    """Probabilities shaped (H, S, A). A stationary policy is a view, and takes no more memory."""
    check_model("the model", mdp)
    return probabilities(policy, mdp.horizon, *mdp.shape)


def probabilities(policy: Any, horizon: int, n_states: int, n_actions: int) -> Floats:
    """As ``as_policy``, for when there is no model."""
    shape = (horizon, n_states, n_actions)
    if is_stable_baselines(policy):
        policy = _stable_baselines(policy, n_states, n_actions)
    elif _is_module(policy):
        raise ValueError("a torch module gives Q-values, not actions: pass ratlib.greedy(module)")
    elif isinstance(policy, pd.Series | pd.DataFrame):
        policy = _in_order(policy)
    elif isinstance(policy, Mapping):
        actions = _by_state(policy, n_states)
        _refuse_missing(actions, n_states, "give an action for each" + _USE_GREEDY)
        policy = [actions[state] for state in range(n_states)]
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
        if table.ndim == 1 and len(table) < n_states:
            hint = (
                f"; states {len(table)} to {n_states - 1} are missing "
                f"(for a dict, use greedy(q, n_states={n_states}, fill=0))"
            )
        raise ValueError(
            f"the policy must be actions shaped ({n_states},) or probabilities shaped "
            f"{shape[1:]} or {shape}, not {table.shape}{hint}"
        )
    return np.broadcast_to(table, shape)


def is_stable_baselines(thing: Any) -> bool:
    return hasattr(thing, "predict") and hasattr(thing, "observation_space")


def _is_module(thing: Any) -> bool:
    return hasattr(thing, "forward") and hasattr(thing, "parameters")


def _refuse_missing(rows: Mapping[Any, Any], n_states: int, remedy: str) -> None:
    if missing := [state for state in range(n_states) if state not in rows]:
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        raise ValueError(f"the dict lacks states {str(missing[:20])[1:-1]}{more}; {remedy}")


def _in_order(labelled: Any) -> Any:
    """A pandas table, sorted by the state and action numbers that label it."""
    for axis, name in enumerate(("states", "actions")[: labelled.ndim]):
        numbers = pd.to_numeric(labelled.axes[axis].to_flat_index(), errors="coerce")
        if not np.array_equal(np.sort(numbers), np.arange(len(numbers))):
            raise ValueError(
                f"the table's labels {list(labelled.axes[axis][:7])} do not number the {name} "
                f"from 0; select the {name} in the environment's order, and pass .to_numpy()"
            )
        labelled = labelled.take(np.argsort(numbers), axis=axis)
    return labelled


def _by_state(rows: Mapping[Any, Any], n_states: int | None) -> dict[int, Any]:
    """Keys as integers; JSON turns them into text."""
    keys = [int(key) if isinstance(key, str) and key.isdigit() else key for key in rows]
    states = [checks.whole("each key of the dict, a state,", key, 0) for key in keys]
    if not states:
        raise ValueError("the dict is empty")
    if n_states is not None and max(states) >= n_states:
        raise ValueError(f"the dict has state {max(states)}, but there are {n_states} states")
    return dict(zip(states, rows.values(), strict=True))


def _dict_rows(given: Mapping[Any, Any], n_states: int | None, fill: float | None) -> list[Any]:
    rows = {s: checks.floats(f"state {s}'s row", r) for s, r in _by_state(given, n_states).items()}
    size, shape = n_states or max(rows) + 1, next(iter(rows.values())).shape
    checks.fits("the dict of Q-values", size, *shape)
    if fill is None:
        _refuse_missing(rows, size, "to fill them, pass n_states=S and fill=0 or another value")
    for state, row in rows.items():
        if row.ndim != 1 or row.shape != shape:
            raise ValueError(f"state {state} must have one value per action, not {row}")
    return [rows[state] if state in rows else np.full(shape, fill) for state in range(size)]


def _module_rows(module: Any, n_states: int | None) -> Floats:
    import torch

    # Stable-Baselines3 keeps the layers that read one-hot states under q_net, twice over.
    while is_stable_baselines(module) and hasattr(module, "q_net"):
        module = module.q_net
    layers = [layer for layer in module.modules() if hasattr(layer, "in_features")]
    if n_states is None and not layers:
        raise ValueError("the module has no linear layer to show its input size; pass n_states")
    size = n_states or layers[0].in_features
    like = next(module.parameters(), torch.zeros(0))
    modes = {layer: layer.training for layer in module.modules()}

    def values(states: Any) -> Floats:
        with torch.no_grad():
            inputs = torch.nn.functional.one_hot(states, size).to(like)
            return checks.floats("the module's output", module(inputs))

    try:
        module.eval()
        table = np.concatenate([values(batch) for batch in torch.arange(size).split(256)])
        alone = values(torch.arange(1))[0]
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"the module must map {size} one-hot states to values: {error}") from None
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    if table.ndim != 2 or table.shape[1] < 2:
        raise ValueError(f"the module must give a value per action, not the shape {table.shape}")
    if np.abs(table[0] - alone).max() > 0.01 * np.abs(table).max():
        raise ValueError("the module's values for a state depend on the rest of the batch")
    return table


def _ask(agent: Callable[[int], Any], n_states: int) -> list[Any]:
    """Each state's action or probabilities, asked for repeatedly to expose a random agent."""
    answers: dict[int, Floats] = {}
    for n in range(max(2 * n_states, 2000)):
        state = n % n_states
        answer = checks.floats(f"the agent's answer in state {state}", agent(state)).squeeze()
        if not np.isfinite(answer).all():
            raise ValueError(
                f"the agent must return an action or probabilities, not {answer} in state {state}; "
                "for Stable-Baselines3, pass the model itself"
            )
        if not np.array_equal(answers.setdefault(state, answer), answer):
            raise ValueError(
                f"the agent gave two answers in state {state}; a random agent must return "
                "its probabilities, or be built with ratlib.epsilon_greedy or ratlib.softmax"
            )
    return list(answers.values())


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
    if hasattr(net, "q_net"):
        return greedy(net)
    if not hasattr(net, "get_distribution"):
        raise ValueError(f"cannot read a {type(model).__name__}; pass a callable instead")
    for name, weights in net.named_parameters():
        if not torch.isfinite(weights).all():
            raise ValueError(f"the agent has diverged: {name} holds NaN or infinity")
    net.set_training_mode(False)  # As its own predict does
    batches = torch.arange(n_states, device=net.device).split(256)
    with torch.no_grad():
        return torch.cat([net.get_distribution(batch).distribution.probs for batch in batches])
