"""Windows refuses to replace a file that another program holds open."""

import errno
from pathlib import Path

import pytest
from support import outcome, result, trained

from openwater.errors import OpenwaterError
from openwater.training.history import history_file, write_history

EPOCHS = "epochs=3"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("run"), EPOCHS)


@pytest.fixture
def lock(monkeypatch):
    """Makes these attempts to replace a file fail, counted from 1."""

    def install(name, attempts):
        replace, made = Path.replace, []

        def refusing(self, target):
            if target.name == name:
                made.append(self)
                if len(made) in attempts:
                    raise PermissionError(errno.EACCES, "Access is denied", str(self), None, str(target))
            return replace(self, target)

        monkeypatch.setattr(Path, "replace", refusing)

    return install


@pytest.mark.parametrize(
    ("name", "attempts"), [("history.csv", [2]), ("model.safetensors", [1]), ("last.ckpt", [2])]
)
def test_a_file_that_is_open_for_a_while_changes_nothing(undisturbed, lock, tmp_path, capsys, name, attempts):
    lock(name, attempts)
    folder = trained(tmp_path, EPOCHS)
    assert f"{name} is open in another program" in "".join(capsys.readouterr())
    assert outcome(folder) == outcome(undisturbed)
    assert {file.name for file in folder.iterdir()} == {file.name for file in undisturbed.iterdir()}


def test_a_history_that_stays_open_is_completed_beside_it(undisturbed, lock, tmp_path, capsys):
    lock("history.csv", [2, 3])
    folder = trained(tmp_path, EPOCHS)
    assert "".join(capsys.readouterr()).count("is open in another program") == 1
    assert result(folder)["status"] == "finished"
    assert history_file(folder).read_bytes() == (undisturbed / "history.csv").read_bytes()


def test_a_folder_that_cannot_be_written_is_still_an_error(tmp_path, monkeypatch):
    def refusing(self, *_):
        raise PermissionError(errno.EACCES, "Permission denied", str(self))

    monkeypatch.setattr(Path, "open", refusing)
    with pytest.raises(OpenwaterError, match="Permission denied"):
        write_history(tmp_path, [{"epoch": 1}])
