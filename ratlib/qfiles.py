"""Q-tables from files. Nothing is ever unpickled."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from ratlib import tables
from ratlib.checks import Floats
from ratlib.mdp import MDP
from ratlib.policies import q_table

_PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth", ".joblib", ".zip")
_CONVERT = (
    "it needs unpickling, which can run any code. If you trust it, load it in Python "
    "and write a plain array with numpy.save('q.npy', numpy.asarray(q, dtype=float))"
)


def read_q_table(path: str | Path, mdp: MDP) -> Floats:
    """Q-values for ``mdp`` from a .npy, .npz, CSV or NumPy text file.

    Text may have a header and an index column. Where these name the actions or number the
    states, the table is put in their order.
    """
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


def _text(path: Path, mdp: MDP) -> Floats:
    cells = tables.read_cells(path)
    top = cells.iloc[0, -mdp.n_actions :]
    labels = [tables.simplify(cell) for cell in top]
    numbered = [str(action) for action in range(mdp.n_actions)]
    named = [tables.simplify(name) for name in mdp.layout.actions] if mdp.layout else numbered
    is_numbered = sorted(top) == sorted(numbered)
    if is_numbered and len(cells) == mdp.n_states:
        raise ValueError(f"line {top.name} looks like a header, but then a state is missing")
    order = list(range(len(labels)))
    if is_numbered or (np.isnan(tables.parse(top)).all() and "nan" not in labels):
        cells = cells.iloc[1:]
        suffixes = [label.removeprefix("action").lstrip("aq") for label in labels]
        for found, known in ((labels, named), (suffixes, numbered)):
            if sorted(found) == sorted(known):
                order = [found.index(name) for name in known]

    flat = cells.stack().droplevel(1)
    flat.attrs = cells.attrs
    values = tables.numbers(flat, "a finite Q-value").reshape(cells.shape)
    index = values[:, 0]
    is_index = any(np.array_equal(np.sort(index), np.arange(len(index)) + i) for i in (0, 1))
    if values.shape[1] == mdp.n_actions + 1:
        if not is_index:
            raise ValueError(
                "there is one column too many, and the first does not number the states"
            )
        values = values[np.argsort(index), 1:]
    elif is_index and len(index) > 3:
        raise ValueError(f"the first column numbers the states, so {mdp.n_actions} should follow")
    return values[:, order] if values.shape[1] == len(order) else values
