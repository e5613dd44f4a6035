import multiprocessing
import os
import signal
import time

import pytest
from conftest import Notes

from torchrepro.errors import UnavailableError
from torchrepro.stacks.store import Layer, Store, total_size


def layer(name, size=100, before=lambda site: None):
    def build(site):
        before(site)
        (site.target / "data").write_bytes(b"x" * size)

    return Layer(name, name, {name: size}, build)


def touch(store, *layers):
    for each in layers:
        with store.use(each):
            time.sleep(0.01)


def names(store):
    return [stored.name for stored in store.contents()]


@pytest.fixture
def small(tmp_path):
    return Store(tmp_path, 250, Notes())


def test_the_least_recently_used_is_evicted(small):
    touch(small, layer("a"), layer("b"), layer("a"), layer("c"))
    assert names(small) == ["a", "c"]


def test_a_layer_in_use_is_never_evicted(small):
    with small.use(layer("a")) as folder:
        touch(small, layer("b"), layer("c"))
        small.prune(0)
        assert names(small) == ["a"]
        assert (folder / "data").exists()


def test_shared_parts_count_once(small):
    for name in "ab":
        touch(small, Layer(name, name, {"shared": 100, name: 10}, lambda site: None))
    assert total_size(small.contents()) == 120


def test_free_space_is_checked_before_anything_is_fetched(small):
    fetched = []
    with pytest.raises(UnavailableError, match="cache prune"):
        touch(small, layer("huge", 10**16, fetched.append))
    assert not fetched


def in_process(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


def test_a_killed_install_leaves_nothing_that_counts_or_stays(small):
    def die(site):
        (site.target / "half").write_text("x")
        os.kill(os.getpid(), signal.SIGKILL)

    in_process(lambda: touch(small, layer("a", before=die))).join()
    assert names(small) == []
    touch(small, layer("a"))
    assert names(small) == ["a"]
    assert not list((small.root / "scratch").iterdir())


def test_racing_processes_install_once(small):
    def count(site):
        with (small.root / "builds").open("a") as log:
            log.write("x")
        time.sleep(0.2)

    racers = [in_process(lambda: touch(small, layer("a", before=count))) for _ in range(4)]
    assert [racer.join() or racer.exitcode for racer in racers] == [0] * 4
    assert (small.root / "builds").read_text() == "x"


@pytest.mark.parametrize("victim", ["data", "layer.json", "files.json"])
def test_a_damaged_layer_is_installed_again(small, victim):
    with small.use(layer("a")) as folder:
        (folder / victim).write_text("cut")
    with small.use(layer("a")) as folder:
        assert (folder / "data").stat().st_size == 100
    assert "damaged" in small.progress.said[0]


def test_a_file_that_was_edited_and_kept_its_size_is_installed_again(small):
    touch(small, layer("a"))
    with small.use(layer("a")) as folder:
        (folder / "data").write_bytes(b"y" * 100)
    with small.use(layer("a")) as folder:
        assert (folder / "data").read_bytes() == b"x" * 100


def edit_unseen(path):
    """At the same size and date, as `rsync -t` or an editor's undo may leave it."""
    before = path.stat()
    path.write_bytes(b"y" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda folder: edit_unseen(folder / "data"), "data does not have its hash"),
        (lambda folder: (folder / "sitecustomize.py").touch(), "sitecustomize.py was added"),
        (lambda folder: (folder / "data").unlink(), "data is missing"),
    ],
)
def test_a_changed_layer_is_installed_again_before_it_is_used(small, change, words):
    with small.use(layer("a")) as folder:
        change(folder)
    with small.use(layer("a")):
        assert (folder / "data").read_bytes() == b"x" * 100
    assert words in small.progress.said[-1]


def test_a_layer_whose_files_were_only_linked_or_touched_stays(small, tmp_path):
    with small.use(layer("a")) as folder:
        os.link(folder / "data", tmp_path / "link")
        (folder / "data").touch()
    touch(small, layer("a", before=pytest.fail))
    assert small.progress.said == []


def test_doctor_finds_a_change_that_left_no_trace_in_the_inode(cli, small):
    with small.use(layer("a")) as folder:
        edit_unseen(folder / "data")
    os.utime(folder / "checked", (2e9, 2e9))
    touch(small, layer("a", before=pytest.fail), layer("b"))
    env = {"TORCHREPRO_CACHE": small.root}
    changed, clean = (cli.json("doctor", "--verify", env=env) for _ in range(2))
    assert (changed["exit"], "data does not have its hash" in changed["checks"][-1]["detail"]) == (
        125,
        True,
    )
    assert (clean["exit"], names(small)) == (0, ["b"])
