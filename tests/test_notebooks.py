import re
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


def test_the_first_notebook_takes_ten_cells():
    assert NOTEBOOKS[0].stem == "00_getting_started"
    assert len(nbformat.read(NOTEBOOKS[0], as_version=4).cells) == 10


@every_notebook
def test_it_uses_the_python_api(path):
    code = "\n".join(cell.source for cell in code_cells(nbformat.read(path, as_version=4)))
    assert not re.search(r"subprocess|openwater\.cli|^\s*!", code, re.MULTILINE)


@every_notebook
def test_no_output_is_stored(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert [cell.source for cell in code_cells(notebook) if cell.outputs or cell.execution_count] == []


class RecordingClient(NotebookClient):
    """Keeps all that the kernel displays, since a progress bar is cleared when it ends."""

    displayed = ""

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] in ("display_data", "update_display_data"):
            self.displayed += msg["content"]["data"].get("text/plain", "") + "\n"
        elif msg["msg_type"] == "stream":  # from the processes of a sweep
            self.displayed += msg["content"]["text"]
        return super().process_message(msg, cell, cell_index)


@pytest.mark.slow
@every_notebook
def test_it_runs_in_an_empty_folder_with_a_progress_bar_and_no_warning(path, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # with it, the kernel would not show what child processes print
    client = RecordingClient(nbformat.read(path, as_version=4), resources={"metadata": {"path": tmp_path}})
    outputs = [output for cell in code_cells(client.execute()) for output in cell.outputs]
    assert any(output.output_type in ("display_data", "execute_result") for output in outputs)
    assert [output.text for output in outputs if "Warning:" in output.get("text", "")] == []
    assert re.search(r"━.*%.*left", client.displayed)
