"""Logged episodes, from lists, a DataFrame or a CSV file, turned into one checked form."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ratlib import checks, solve, tables
from ratlib.checks import Floats, Ints
from ratlib.mdp import MDP

_NAMES = {
    "state": ("state", "obs", "observation", "s", "stateid"),
    "action": ("action", "act", "a", "actionid"),
    "episode": (
        "episode",
        "ep",
        "episodeid",
        "episodeindex",
        "episodeidx",
        "episodenum",
        "episodenumber",
        "trajectory",
    ),
    "step": ("step", "timestep", "t", "h"),
    "terminated": ("terminated", "terminal", "isterminal", "term", "done"),
    "truncated": ("truncated", "trunc", "timeout", "timelimittruncated"),
}
_STREAMS = ("env", "envid", "envindex", "worker")  # Columns that tell interleaved logs apart
_NO_ACTION = -1


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """Logged steps, episode after episode."""

    states: Ints
    actions: Ints | None
    lengths: Ints
    locate: Callable[[int], str]  # Where a step stands in what the user gave

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"Episodes({len(self)} episodes, {len(self.states)} steps)"

    @property
    def last(self) -> Ints:
        """The position of each episode's last step."""
        return np.cumsum(self.lengths) - 1

    @property
    def steps(self) -> Ints:
        """Each step's index within its episode, from 0."""
        return np.arange(len(self.states)) - np.repeat(self.last + 1 - self.lengths, self.lengths)

    def check(self, horizon: int, n_states: int, n_actions: int) -> "Episodes":
        """Refuse steps that cannot occur in a model of this size."""
        for name, values, n in (
            ("state", self.states, n_states),
            ("action", self.actions, n_actions),
        ):
            if values is not None and (values >= n).any():
                i = int(np.argmax(values >= n))
                raise ValueError(f"{self.locate(i)}: {name} {values[i]} is not in 0 to {n - 1}")
        for i in np.flatnonzero(self.steps >= horizon)[:1]:
            raise ValueError(
                f"{self.locate(int(i))}: the episode is longer than the horizon of {horizon}; "
                "list only the states acted in, or raise the horizon"
            )
        return self

    def frequencies(self, mdp: MDP, by_action: bool = False) -> sparse.csr_array:
        """Visits per episode, shaped (H, S), or with ``by_action`` (H, S * A)."""
        columns, width = self.states, mdp.n_states
        if by_action:
            columns, width = columns * mdp.n_actions + self.taken(), width * mdp.n_actions
        counts = (np.ones(len(columns)), (self.steps, columns))
        return sparse.csr_array(counts, shape=(mdp.horizon, width)) / len(self)

    def impossible(self, mdp: MDP) -> Ints:
        """The steps whose state cannot start an episode of ``mdp``, or follow the step before."""
        possible = mdp.initial[self.states] > 0
        later = np.flatnonzero(self.steps > 0)
        if len(later):
            possible[later] = solve.moves(mdp)[self.states[later - 1], self.states[later]] > 0
        return np.flatnonzero(~possible)

    def taken(self) -> Ints:
        if self.actions is None:
            raise ValueError(
                "the episodes hold no actions; give a policy, an action column, "
                "or (state, action) pairs"
            )
        for i in np.flatnonzero(self.actions == _NO_ACTION)[:1]:
            raise ValueError(f"{self.locate(int(i))}: the action is not a whole number from 0 up")
        return self.actions


def read_episodes(source: Any, columns: Mapping[str, str] | None = None) -> Episodes:
    """Episodes from a CSV file, a DataFrame, or lists of states or of (state, action) pairs.

    The measures call this themselves; call it to name your own columns.

    Args:
        source: A path, a table with one row per step, or a list of episodes.
        columns: Your names for any of state, action, episode, step, terminated and truncated.
            Common names such as ``obs`` and ``done`` are recognised without it.

    >>> log = pd.DataFrame({"cell": [0, 4, 0], "done": ["False", "TRUE", "1"]})
    >>> read_episodes(log, {"state": "cell"})
    Episodes(2 episodes, 3 steps)
    """
    if not isinstance(columns, Mapping | None):
        raise ValueError("columns must be a dict from role to name, such as {'state': 'cell'}")
    if isinstance(source, str | os.PathLike):
        try:
            cells = tables.read_cells(Path(source))
            frame = cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1)
            return _from_frame(frame, columns or {}, f"{source}: line")
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index(allow_duplicates=True) if any(source.index.names) else source
        return _from_frame(frame, columns or {}, "row")
    if columns:
        raise ValueError("columns applies only to a file or a DataFrame")
    return source if isinstance(source, Episodes) else _from_lists(source)


def as_episodes(source: Any, mdp: MDP) -> Episodes:
    """Episodes that fit ``mdp``. A final state that only ending can reach is left out.

    No action is taken in such a state, so a loss charged to it would be spurious.
    """
    log = read_episodes(source)
    ending = np.unique(mdp.outcomes.successor[mdp.outcomes.ended])
    terminal = np.isin(log.states, ending[~solve.reachable(mdp)[ending]])
    ends_there = terminal[log.last] & (log.lengths > 1)
    terminal[log.last[ends_there]] = False
    for i in np.flatnonzero(terminal)[:1]:
        raise ValueError(
            f"{log.locate(int(i))}: state {log.states[i]} is terminal, "
            "so it must come last, after the state that led there"
        )
    kept = np.delete(np.arange(len(log.states)), log.last[ends_there])
    actions = None if log.actions is None else log.actions[kept]
    acted = Episodes(
        log.states[kept], actions, log.lengths - ends_there, lambda i: log.locate(kept[i])
    )
    return acted.check(mdp.horizon, *mdp.shape)


def _is_index(values: Floats) -> np.ndarray:
    return (values >= 0) & (values < 2**53) & (values == np.floor(values))


def _actions(values: Floats) -> Ints:
    """A faulty action matters only if it is scored: a log's last row often has none."""
    return np.where(_is_index(values), values, _NO_ACTION).astype(np.int64)


def _from_lists(source: Any) -> Episodes:
    if not isinstance(source, Iterable) or isinstance(source, Mapping):
        raise ValueError(
            f"episodes must be lists, a DataFrame or a path, not {type(source).__name__}"
        )
    source = list(source)
    if any(isinstance(episode, pd.DataFrame) for episode in source):
        raise ValueError("join the tables into one DataFrame, with an episode column")
    if (
        source
        and all(isinstance(e, tuple) and np.isscalar(e[0] if e else None) for e in source)
        and {len(e) for e in source} in ({2}, {3}, {4}, {5})
    ):
        raise ValueError(
            "these tuples look like the steps of one episode: pass [steps], with (state, action) "
            "pairs. If each is an episode, make it a list"
        )
    arrays = [checks.floats(f"episode {t}", episode) for t, episode in enumerate(source)]
    if not arrays:
        raise ValueError("there are no episodes")
    for t, array in enumerate(arrays):
        if array.size == 0:
            raise ValueError(f"episode {t} is empty")
        if not array.ndim or array.shape[1:] not in {(), (2,)} & {arrays[0].shape[1:]}:
            raise ValueError(
                f"episode {t} is shaped {array.shape}: every episode must be a list of states, "
                "or every one a list of (state, action) pairs"
            )
    lengths = np.array([len(array) for array in arrays])
    starts = np.cumsum(lengths) - lengths

    def locate(i: int) -> str:
        t = np.searchsorted(starts, i, side="right") - 1
        return f"episode {t}, step {i - starts[t] + 1}"

    values = np.concatenate(arrays).reshape(lengths.sum(), -1)
    for i in np.flatnonzero(~_is_index(values[:, 0]))[:1]:
        raise ValueError(
            f"{locate(int(i))}: state {values[i, 0]:g} is not a whole number from 0 up"
        )
    actions = _actions(values[:, 1]) if values.shape[1] == 2 else None
    return Episodes(values[:, 0].astype(np.int64), actions, lengths, locate)


def _find_columns(frame: pd.DataFrame, columns: Mapping[str, str]) -> dict[str, pd.Series]:
    names = [tables.simplify(name) for name in frame.columns]
    listing = ", ".join(map(str, frame.columns))
    if set(names) >= {"r", "l", "t"} and not columns and not set(names) & set(_NAMES["state"]):
        raise ValueError("this is a Monitor log: it holds only returns and lengths, and no states")
    given = {
        checks.choice("a column's role", k, [*_NAMES]): tables.simplify(v)
        for k, v in columns.items()
    }
    found = {}
    for role, aliases in _NAMES.items():
        wanted = [given[role]] if role in given else [a for a in aliases if a not in given.values()]
        if role not in given and role in wanted and role in names:
            wanted = [role]
        matches = [i for i, name in enumerate(names) if name in wanted]
        if len(matches) == 1:
            found[role] = frame.iloc[:, matches[0]]
        elif matches or role in given or role == "state":
            problem = "more than one" if matches else "no"
            raise ValueError(
                f"{problem} column for the {role} among {listing}; name it with "
                f"columns={{'{role}': NAME}} or --column {role}=NAME"
            )
    for i, name in enumerate(names):
        if name in _STREAMS and "episode" not in found and frame.iloc[:, i].nunique() > 1:
            raise ValueError(f"the column {frame.columns[i]} mixes logs: add an episode column")
    return found


def _from_frame(frame: pd.DataFrame, columns: Mapping[str, str], unit: str) -> Episodes:
    found = _find_columns(frame, columns)
    if frame.empty:
        raise ValueError("there are no episodes")
    values = {}
    for role in ("state", "step"):
        if role in found:
            v = tables.numbers(found[role], f"a number, in the {role} column")
            wrong = ~_is_index(v)
            tables.refuse(
                found[role], wrong, f"is not a whole number from 0 up, as the {role} must be"
            )
            values[role] = v.astype(np.int64)
    order, first = _split(found, values.get("step"))
    labels = frame.index[order]
    return Episodes(
        values["state"][order],
        _actions(tables.parse(found["action"]))[order] if "action" in found else None,
        np.diff(np.flatnonzero(np.append(first, True))),
        lambda i: f"{unit} {labels[i]}",
    )


def _split(found: dict[str, pd.Series], step: Ints | None) -> tuple[Ints, np.ndarray]:
    """The order of the rows, and which of the ordered rows start an episode."""
    flags = [tables.flags(found[role]) for role in ("terminated", "truncated") if role in found]
    order = np.arange(len(found["state"]))
    if "episode" in found:
        ids = found["episode"]
        tables.refuse(ids, (ids.isna() | (ids == "")).to_numpy(bool), "names no episode")
        numbers = tables.parse(ids)  # So that 0 and 0.0 are one episode
        codes = pd.factorize(numbers if (numbers < 2**53).all() else ids)[0]
        if step is None:
            back = np.append(False, np.diff(codes) < 0)
            tables.refuse(ids, back, "is an earlier episode again; add a step column or renumber")
        else:
            order = np.lexsort((step, codes))
        first = np.append(True, np.diff(codes[order]) != 0)
        late = np.append(False, np.any(flags, axis=0)[order][:-1]) & ~first if flags else first[:0]
        tables.refuse(ids.iloc[order], late, "is an episode that has already ended")
    elif flags:
        first = np.append(True, np.any(flags, axis=0)[:-1])
    elif step is not None:
        first = np.append(True, np.diff(step) < 1)
    else:
        raise ValueError("nothing marks the episodes: add an episode, step or terminated column")
    if step is not None:
        step, cells = step[order], found["step"].iloc[order]
        follows = np.append(False, np.diff(step) == 1)
        counts_on = follows[1:].all()  # One counter for the whole log
        fine = np.where(first, (step == min(step.min(), 1)) | (counts_on & follows), follows)
        tables.refuse(cells, ~fine, "is out of sequence: a step is missing or repeated")
    return order, first
