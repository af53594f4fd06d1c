"""A pytest plugin: keep the outputs that nbval computes, so that the site need not run them again.

Each notebook that ran whole is written to the folder that ``CHECKED_NOTEBOOKS`` names, where
``site_parts`` finds it. Every output is the new one, even the pictures that nbval does not compare.
"""

import os
from pathlib import Path

import nbformat
import pytest
from nbval.plugin import IPyNbCell


@pytest.hookimpl(tryfirst=True)  # Before nbval stops the kernel.
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """After a notebook's last cell, write it with the outputs of this run."""
    if not isinstance(item, IPyNbCell):
        return
    file = item.parent
    runs = [other for other in item.session.items if other.parent is file]
    notebook = file.nb
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [run.test_outputs for run in runs if run.test_outputs is not None]
    if len(outputs) < len(cells):
        return
    for cell, fresh in zip(cells, outputs, strict=True):
        cell.outputs = nbformat.from_dict(fresh)
    kernel_info = file.kernel.kc.kernel_info(reply=True)["content"]
    notebook.metadata.language_info = kernel_info["language_info"]  # It sets the highlighting.
    notebook.metadata.mystnb = {"execution_mode": "off"}
    path = Path(os.environ["CHECKED_NOTEBOOKS"], file.path.relative_to(item.config.rootpath))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
