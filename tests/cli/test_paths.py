"""Pipes, devices, links, permissions, and what a killed run leaves behind."""

import errno
import gc
import gzip
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from sample_files import OLD, content, read, write

import dcq
from dcq.cli import _is_closed_pipe
from dcq.cli.output_folder import plan_tasks
from dcq.files import local_copy
from dcq.files.source import Source
from dcq.files.stored import StoredFile
from dcq.support.atomic import atomic_write
from dcq.support.locations import is_remote, location

pytestmark = pytest.mark.usefixtures("command")


def shell(script):
    words = ["bash", "-c", f'dcq() {{ "$0" -m dcq "$@"; }}; {script}', sys.executable]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.parquet"])
def test_process_substitution_on_both_sides(name, command):
    write(Path(name), OLD)
    assert (
        shell(f"dcq predict <(cat m.dcq) <(cat {name}) -o >(cat)")
        == command(f"predict m.dcq {name}")[0]
    )


def test_training_from_named_pipes_into_one(train):
    train[:300].to_csv("a.csv.gz")
    train[300:600].to_json("b.jsonl", orient="records", lines=True)
    shell(
        "mkfifo in.csv.gz model; cat a.csv.gz > in.csv.gz & cat model > n.dcq & "
        "dcq train in.csv.gz <(cat b.jsonl) -o model && wait"
    )
    assert dcq.load("n.dcq").cluster_sizes_.sum() == 600 and Path("model").is_fifo()


def test_standard_output_by_name_is_appended_to():
    write(Path("a.txt"), OLD)
    shell("echo first > log; dcq predict m.dcq a.txt -o /dev/stdout >> log")
    assert len(lines := Path("log").read_text().splitlines()) == 41 and lines[0] == "first"


def test_a_terminal_is_written_to_and_not_replaced():
    reader, writer = os.openpty()
    with atomic_write(name := os.ttyname(writer)) as file:
        file.write(b"hello")
    assert os.read(reader, 5) == b"hello" and Path(name).is_char_device()
    os.close(reader), os.close(writer)


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_an_output_keeps_its_permissions_from_its_first_byte(mode):
    Path("out").touch()
    Path("out").chmod(mode)
    with atomic_write("out"):
        assert stat.S_IMODE(next(Path().glob(".out.*")).stat().st_mode) == mode
    assert stat.S_IMODE(Path("out").stat().st_mode) == mode


def test_a_rerun_removes_what_a_killed_run_left_but_not_what_a_live_one_holds():
    code = "import os\nfrom dcq.support.atomic import *\nwith atomic_write('out'): os._exit(1)"
    subprocess.run([sys.executable, "-c", code])
    (abandoned,) = Path().glob(".out.*")
    with atomic_write("out") as slow:
        assert not abandoned.exists()
        with atomic_write("out") as quick:
            quick.write(b"quick")
        slow.write(b"slow")
    assert Path("out").read_text() == "slow" and not list(Path().glob(".out.*"))


def test_linked_folders_are_followed_once(command):
    write(Path("elsewhere/1.csv"), OLD[20:]), write(Path("d/0.csv"), OLD[:20])
    Path("d/linked").symlink_to("../elsewhere")
    assert read("d") == read("d/**/*.csv") == OLD and read("d/*/*.csv") == OLD[20:]
    Path("alias").symlink_to("d")
    command("predict m.dcq alias -o out/")
    assert read("out/linked/1.csv") == OLD[20:]
    Path("elsewhere/loop").symlink_to("../d")
    with pytest.warns(UserWarning, match="loop"):
        assert read("d") == OLD


def test_each_of_many_packed_files_is_unpacked_once(monkeypatch):
    Path("d").mkdir()
    for number in range(70):
        Path(f"d/{number}.csv.gz").write_bytes(gzip.compress(content("a.csv", OLD)))
    unpacked, write_plain = [], Source._write_plain

    def counting(source, file):
        unpacked.append(source.path)
        write_plain(source, file)

    monkeypatch.setattr(Source, "_write_plain", counting)
    assert read("d") == OLD * 70 and len(unpacked) == 70


def test_copies_go_with_their_holder():
    holder = local_copy.Holder()
    for number in range(100):
        local_copy.kept(f"test {number}", lambda: local_copy.LocalCopy(lambda file: None), holder)

    def n_kept():
        return sum(str(key).startswith("test") for key, _ in list(local_copy._in_use))

    assert n_kept() == 100
    del holder
    gc.collect()
    assert n_kept() == 32


def test_the_rejected_rows_need_an_output_of_their_own(command):
    write(Path("a.csv"), OLD)
    for rejected, cause in {
        "./b.csv": "the same file",
        "a.csv": "is an input",
        "c/": "both be folders",
        "c.parquet": "written as csv",
    }.items():
        words = f"filter m.dcq a.csv --keep positive -o b.csv --rejected {rejected}"
        assert cause in command(words, status=1)[1] and not Path("b.csv").exists()


def test_windows_reports_a_closed_pipe_as_an_invalid_argument():
    invalid = OSError(errno.EINVAL, "Invalid argument")
    assert _is_closed_pipe(invalid, "win32") and not _is_closed_pipe(invalid, "linux")
    assert not _is_closed_pipe(OSError(errno.EINVAL, "Invalid argument", "a?.csv"), "win32")


def test_a_drive_is_no_protocol(monkeypatch):
    assert not any(is_remote(location(path)) for path in ("C:/a", "C://a", "C:\\a"))
    Path("d").mkdir()
    monkeypatch.setattr("fsspec.core.url_to_fs", lambda path: (None, "C:/d"))
    sources = [Source(StoredFile(None, "C:/d/day=1/a.csv", 0, ""), "utf-8")]
    monkeypatch.setattr(StoredFile, "name", "a.csv")
    assert plan_tasks(sources, ["d"], [Path("out")], None, ())[0].outputs == [
        Path("out/day=1/a.csv")
    ]
