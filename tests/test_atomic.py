import os
import subprocess
import sys

from fastcast.support.atomic import replacing

WRITER = """
import sys
from fastcast.support.atomic import replacing
with replacing(sys.argv[1]) as draft:
    draft.write_text("half")
    print(flush=True)
    input()
"""


def write(path):
    with replacing(path) as draft:
        draft.write_text("whole")


def test_a_draft_stays_while_its_writer_lives_and_no_longer(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "a.csv"], **pipes) as child:
        child.stdout.readline()
        write(tmp_path / "b")
        assert len(list(tmp_path.glob("_draft-*"))) == 1
        child.kill()
    write(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_drafts_from_elsewhere_go_when_they_are_old(tmp_path):
    old = ["_draft-0123456789ab.csv", "_draft-0123456789ab-00000000-1", "_draft-of-my-thesis"]
    fresh = "_draft-0123456789ab-00000000-999999999"
    for name in (*old, fresh):
        (tmp_path / name).touch()
    for name in old:
        os.utime(tmp_path / name, (0, 0))
    write(tmp_path / "b")
    assert {path.name for path in tmp_path.iterdir()} == {"b", fresh, "_draft-of-my-thesis"}
