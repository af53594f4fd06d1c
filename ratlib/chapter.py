"""Output for the book's notebooks that reads the same in JupyterLab and on the page."""

import inspect
import logging
import os
from typing import Any

import pandas as pd
from IPython.display import Markdown, display

from ratlib import plots


def start() -> None:
    """Set the plot style, and keep first-run notices out of the stored outputs."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    for backend in ("PYTORCH", "JAX", "TENSORFLOW"):  # POT would import each one that it finds.
        os.environ.setdefault(f"POT_BACKEND_DISABLE_{backend}", "1")
    plots.use_style()


def say(text: str) -> None:
    """Show a paragraph of Markdown, so that computed numbers can stand in prose."""
    display(Markdown(inspect.cleandoc(text)))


def rounded(value: float, digits: int = 3) -> str:
    """A number to a few significant figures, with rounding noise shown as 0.

    >>> [rounded(x) for x in (-1e-15, 0.012345, 121.4, 12345.6, 3.2e7)]
    ['0', '0.0123', '121', '12,300', '3.2e+07']
    """
    short = float(f"{round(value, 9):.{digits}g}")
    return f"{short:z,g}"


def table(rows: Any, digits: int = 3) -> None:
    """Show a DataFrame or a list of dicts as a Markdown table, without its index."""
    cells = pd.DataFrame(rows).map(lambda x: rounded(x, digits) if isinstance(x, float) else str(x))
    display(Markdown(cells.to_markdown(index=False, disable_numparse=True)))
