from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_notebooks_are_found():
    assert {"sweep_analysis", "error_analysis", "add_your_own_neck"} <= {path.stem for path in NOTEBOOKS}


@every_notebook
def test_no_output_is_stored(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in code_cells(notebook) if cell.outputs or cell.execution_count] == []


@pytest.mark.slow
@every_notebook
def test_it_runs_in_an_empty_folder_without_a_warning(path, tmp_path):
    client = NotebookClient(nbformat.read(path, as_version=4), resources={"metadata": {"path": tmp_path}})
    outputs = [output for cell in code_cells(client.execute()) for output in cell.outputs]
    assert any(output.output_type in ("display_data", "execute_result") for output in outputs)
    assert [output.text for output in outputs if "Warning:" in output.get("text", "")] == []
