import pytest

from fastcast.cli import main
from tests.support import load_table


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_table(500).to_csv("load.csv", index=False)

    def command(line, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        out, err = capsys.readouterr()
        assert stopped.value.code == code, err
        return err if code else out

    return command
