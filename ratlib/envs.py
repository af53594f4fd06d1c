"""Gymnasium environments as MDPs."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.registration import find_highest_version
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from ratlib.mdp import MDP, Layout, Outcomes

# Ids that some Gymnasium releases lack. Their default tables are the same in all of them.
_RENAMED = ("Taxi-v3", "Taxi-v4", "CliffWalking-v0", "CliffWalking-v1")

# Wrappers that override step or reset only to watch, or to cut an episode short.
_PASSIVE = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)
_MONITOR = "stable_baselines3.common.monitor"


def from_gymnasium(env_or_id: Any, horizon: int | None = None, **options: Any) -> MDP:
    """The MDP of a Gymnasium environment that has a transition table ``P``.

    Args:
        env_or_id: An environment, wrapped or not, or its id.
        horizon: Steps per episode. The default is the environment's time limit.
        options: Passed to ``gymnasium.make`` with an id, such as ``is_slippery=False``.

    >>> from_gymnasium("FrozenLake-v1", map_name="8x8")
    MDP(64 states, 4 actions, horizon 100)
    """
    if isinstance(env_or_id, str):
        env = _make(env_or_id, options)
    elif not isinstance(env_or_id, gym.Env):
        raise ValueError(f"expected a Gymnasium environment or id, not {type(env_or_id).__name__}")
    elif options:
        raise ValueError(f"options ({', '.join(options)}) need an id, not a built environment")
    else:
        env = env_or_id
    core = env.unwrapped
    name = core.spec.id if core.spec else type(core).__name__
    shape = _table_shape(core, name)
    limit = _time_limit(env)
    if horizon is None and limit is None:
        raise ValueError(f"{name} has no time limit, so give a horizon")
    steps: Any = limit if horizon is None else horizon
    return MDP.from_outcomes(
        _outcomes(core, shape), shape, _start(core, name), steps, _layout(core)
    )


def _make(env_id: str, options: dict[str, Any]) -> gym.Env[Any, Any]:
    if env_id in _RENAMED and env_id not in gym.registry:
        family = env_id.split("-")[0]
        env_id = f"{family}-v{find_highest_version(None, family)}"
    for name, value in options.items():
        if name.startswith(("is_", "fickle_")) and isinstance(
            value, str
        ):  # Any text counts as true.
            raise ValueError(f"the option {name} must be true or false, not the text {value!r}")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gym.make(env_id, **options)
    except (
        gym.error.Error,
        ImportError,
        TypeError,
        ValueError,
        LookupError,
        AssertionError,
    ) as error:
        raise ValueError(f"cannot make {env_id} with options {options}: {error}") from None


def _table_shape(core: Any, name: str) -> tuple[int, int]:
    spaces: Any = [getattr(core, f"{kind}_space", None) for kind in ("observation", "action")]
    discrete = all(isinstance(s, gym.spaces.Discrete) and s.start == 0 for s in spaces)
    if not discrete or not hasattr(core, "P"):
        raise ValueError(
            f"{name} has no transition table. Exact measures need states and actions numbered "
            "from 0 and P[state][action] = [(probability, successor, reward, ended), ...]"
        )
    if getattr(core, "fickle_passenger", False):
        raise ValueError(f"{name} with fickle_passenger=True has dynamics outside its table")
    for base in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv):
        if isinstance(core, base) and (type(core).step, type(core).reset) != (
            base.step,
            base.reset,
        ):
            raise ValueError(
                f"{type(core).__name__} overrides step or reset, which its inherited table would "
                f"not show; put the change in P, or pass a plain {base.__name__}"
            )
    return int(spaces[0].n), int(spaces[1].n)


def _time_limit(env: Any) -> int | None:
    """The tightest limit among the wrappers, all of which must leave the table true."""
    limits = []
    while isinstance(env, gym.Wrapper):
        kind = type(env)
        owners = [c for c in kind.__mro__ if c is not gym.Wrapper and issubclass(c, gym.Wrapper)]
        for owner in owners:
            passive = owner in _PASSIVE or owner.__module__ == _MONITOR
            if not passive and {"step", "reset"} & vars(owner).keys():
                raise ValueError(
                    f"the wrapper {kind.__name__} may change rewards, actions or observations, "
                    "which the table would not show; pass env.unwrapped to ignore it"
                )
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


def _outcomes(core: Any, shape: tuple[int, int]) -> Outcomes:
    rows = []
    for pair, (state, action) in enumerate(np.ndindex(shape)):
        try:
            for probability, successor, reward, ended in core.P[state][action]:
                if successor != int(successor):
                    raise ValueError(f"{successor} is not a state")
                rows.append((pair, float(probability), int(successor), float(reward), bool(ended)))
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"state {state}, action {action}: P must list "
                f"(probability, successor, reward, ended), but gave {error!r}"
            ) from None
    if not rows:
        raise ValueError("the transition table P lists no outcomes")
    return Outcomes._make(map(np.array, zip(*rows, strict=True)))


def _start(core: Any, name: str) -> Any:
    for attribute in ("initial_state_distrib", "isd"):
        if hasattr(core, attribute):
            return getattr(core, attribute)
    raise ValueError(f"{name} needs its start distribution in initial_state_distrib")


def _layout(core: Any) -> Layout | None:
    states = np.arange(core.observation_space.n)
    if isinstance(core, CliffWalkingEnv):
        name, actions = "Cliff Walking", ("up", "right", "down", "left")
        tiles: tuple[str, ...] = ("F" * 12,) * 3 + ("S" + "H" * 10 + "G",)
    elif isinstance(core, FrozenLakeEnv):
        name, actions = "Frozen Lake", ("left", "down", "right", "up")
        tiles = tuple(b"".join(row).decode() for row in np.asarray(core.desc))
    elif isinstance(core, TaxiEnv):
        return Layout(
            "Taxi",
            ("down", "up", "right", "left", "pick up", "drop off"),
            ("row", "column", "passenger", "destination"),
            np.array([list(core.decode(state)) for state in states]),
            tuple(row.tobytes().decode() for row in core.desc[1:-1]),
        )
    else:
        return None
    cells = np.column_stack(np.divmod(states, len(tiles[0])))
    return Layout(name, actions, ("row", "column"), cells, tiles)
