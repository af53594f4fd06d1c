"""Q-tables from files. Nothing is ever unpickled."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from ratlib import tables
from ratlib.checks import Floats
from ratlib.mdp import MDP, check_model
from ratlib.policies import q_table

_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib", ".zip")
_COMPASS = {"up": "north", "down": "south", "left": "west", "right": "east"}
_FILLER = {"q", "s", "a", "v", "x", "value", "values", "action", "act", "move", "col", "column"}
_CONVERT = (
    "it needs unpickling, which can run any code. If you trust it, load it in Python "
    "and write a plain array with numpy.save('q.npy', numpy.asarray(q, dtype=float))"
)


def read_q_table(path: str | Path, mdp: MDP) -> Floats:
    """Q-values for ``mdp`` from a .npy, .npz, CSV or NumPy text file.

    Text may have a header and an index column. Where these name the actions or number the
    states, the table is put in their order.
    """
    check_model("mdp", mdp)
    path = Path(path)
    with path.open("rb") as file:
        start = file.read(6)
    try:
        if path.suffix.lower() in _PICKLES or start.startswith(b"\x80"):
            raise ValueError(_CONVERT)
        is_binary = start == b"\x93NUMPY" or start.startswith(b"PK\x03\x04")
        table = q_table(_binary(path) if is_binary else _text(path, mdp))
        if table.shape not in (mdp.shape, (mdp.horizon, *mdp.shape)):
            raise ValueError(f"the table is shaped {table.shape}, but the model needs {mdp.shape}")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return table


def _binary(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            named = [name for name in loaded if tables.simplify(name) in ("q", "qtable")]
            if len(names := named or list(loaded)) == 1:
                return loaded[names[0]]
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(_CONVERT if "pickle" in str(error) else f"damaged ({error})") from None
    raise ValueError(f"expected one array, or one named q, but found {', '.join(names) or 'none'}")


def _action_columns(header: pd.Series, mdp: MDP) -> list[int] | None:
    """Where each action's column stands, if the header names or numbers them all."""
    words = (re.findall(r"[a-z]+|\d+", label.lower()) for label in header)
    labels = ["".join(w for w in label if w not in _FILLER or len(label) == 1) for label in words]
    schemes = [[str(first + a) for a in range(mdp.n_actions)] for first in (0, 1)]
    if mdp.layout:
        names = [tables.simplify(name) for name in mdp.layout.actions]
        for scheme in (names, [_COMPASS.get(name, name) for name in names]):
            schemes += [scheme, [name[0] for name in scheme]]
    for scheme in schemes:
        if len(set(scheme)) == len(scheme) and all(labels.count(name) == 1 for name in scheme):
            return [labels.index(name) for name in scheme]
    return None


def _numbers(cells: pd.DataFrame) -> Floats:
    flat = cells.stack().droplevel(1)
    flat.attrs = cells.attrs
    return tables.numbers(flat, "a finite Q-value").reshape(cells.shape)


def _counts_rows(column: Floats) -> bool:
    return any(np.array_equal(np.sort(column), np.arange(len(column)) + i) for i in (0, 1))


def _text(path: Path, mdp: MDP) -> Floats:
    cells, n = tables.read_cells(path), mdp.n_actions
    top = cells.iloc[0]
    columns = _action_columns(top, mdp)
    is_text = np.isnan(tables.parse(top)) & (top.str.lower() != "nan").to_numpy(bool)
    if columns is not None and not is_text[columns].any():  # Numbers alone: a header, or values?
        if not top.iloc[columns].str.isdigit().all():
            columns = None
        elif len(cells) == mdp.n_states:
            raise ValueError(f"line {top.name} looks like a header, but then a state is missing")
    has_words = is_text[-n:].all()
    if has_words and columns is None and mdp.layout:
        raise ValueError(
            f"line {top.name}: the header must number the actions, or name them as "
            + ", ".join(mdp.layout.actions)
        )
    if has_words or columns is not None:
        cells = cells.iloc[1:]
    if columns is None:
        if cells.shape[1] not in (n, n + 1):
            raise ValueError(f"the table is shaped {cells.shape}, but the model needs {mdp.shape}")
        columns = list(range(cells.shape[1]))[-n:]

    values = _numbers(cells.iloc[:, columns])
    if _counts_rows(values[:, 0]) and len(values) > 3:
        raise ValueError(f"the first column numbers the states, so {n} more should follow")
    spare = [i for i in range(cells.shape[1]) if i not in columns]
    named = [i for i in spare if tables.simplify(top.iloc[i]) in ("state", "s", "obs")]
    for i in named or [i for i in spare if i == 0]:
        index = tables.parse(cells.iloc[:, i])
        if not _counts_rows(index):
            missing = np.setdiff1d(np.arange(mdp.n_states), index)[:20].tolist()
            raise ValueError(f"column {i + 1} should number the states, but lacks {missing}")
        return values[np.argsort(index)]
    return values
