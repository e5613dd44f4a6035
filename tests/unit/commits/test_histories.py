"""Reading and fetching real git repositories, made here."""

import shutil
import subprocess

import pytest
from conftest import Notes
from repositories import MadeRepository, state_of

from torchrepro.commits.fetching import open_repository
from torchrepro.commits.places import PYTORCH, history_place
from torchrepro.commits.ranking import Clues, ranked
from torchrepro.commits.relatives import relatives_of
from torchrepro.commits.repository import Repository
from torchrepro.commits.span import span_between
from torchrepro.errors import UnavailableError, UsageError
from torchrepro.stacks.store import Store

SUM, ENDS = "aten/src/ATen/native/Sum.cpp", (["refs/tags/v1.0.0"], ["refs/tags/v1.1.0"])
CLUES = Clues(ops={"sum": 1}, functions={"sum_kernel": 1, "check_dim": 0.2}, sources={"Sum": 1})


def source(kernel="a", check="a", other="a"):
    bodies = {"sum_kernel": kernel, "check_dim": check, "mean_kernel": other}
    return {
        SUM: "".join(f"void {name}(int x) {{\n  {body};\n}}\n\n" for name, body in bodies.items())
    }


@pytest.fixture
def made(tmp_path):
    """1.0.0 has one later commit as a cherry-pick, and the fix lands twice."""
    made = MadeRepository(tmp_path / "pytorch")
    base = made.commit("Begin", source())
    made.commit("Check the dimension of a sum (#1)", source(check="b"))
    first = made.commit("Fix sum (#2)\n\nDifferential Revision: D22", source("b", "b"))
    made.commit("Revert D22: [pytorch][PR] Other words", source(check="b"))
    made.commit("Speed up mean (#3)", source(check="b", other="b"))
    made.fix = made.commit(
        "[Reland] Fix sum (#4)", source("c", "b", "b") | {"test/test_ops.py": "sum(x)\n"}
    )
    made.commit("Spell sum right (#5)", {"README.md": "sum"}, tag="v1.1.0")
    made.branch("release/1.0", base)
    made.commit("Check the dimension of a sum (#1) (#6)", source(check="b"), tag="v1.0.0")
    made.pick = made.commit("[v1.0.1] Fix sum (#4) (#7)", source("c", "b"), tag="v1.0.1")
    made.git("branch", "v1.1.0", first)  # PyTorch has branches that are named as its tags are
    return made


@pytest.fixture
def own_store(tmp_path):
    return Store(tmp_path / "store", 10**9, Notes())


def numbers(commits):
    return [each.pull_request for each in commits]


def test_what_was_reverted_or_is_in_the_older_release_is_no_suspect(made):
    span = span_between(Repository(made.folder), *ENDS)
    suspects = ranked(span, CLUES)

    assert numbers(span.in_effect) == [5, 4, 3]
    assert numbers(each.commit for each in suspects) == [4, 3]
    assert suspects[0].reasons[0] == "it changes sum_kernel, which the call ran"
    assert {"its title names sum", "it changes tests of the op"} < {*suspects[0].reasons}


def test_an_errors_words_lead_to_the_commit_that_adds_them_and_not_to_one_that_moves_them(made):
    check = 'TORCH_CHECK(x, "the sum of an empty list has no dtype")'
    made.branch("main", "refs/tags/v1.1.0")
    made.commit("One (#8)", source("c", "b", check))
    made.commit("Two (#9)", source("c", "b", f"if (x) {check}"), tag="v1.2.0")
    span = span_between(Repository(made.folder), ENDS[1], ["refs/tags/v1.2.0"])

    suspects = ranked(span, Clues(errors=["the sum of an empty list has no dtype"]))
    assert numbers(each.commit for each in suspects) == [8, 9]
    assert ranked(span, Clues()) == []


def test_an_op_that_is_a_common_word_is_named_only_as_code(made):
    made.branch("main", "refs/tags/v1.1.0")
    made.commit("Add a check to mean (#8)", source("c", "b", "c"))
    last = made.commit("Promote types in torch.add (#9)", source("c", "b", "d"))
    span = span_between(Repository(made.folder), ENDS[1], [last])
    assert numbers(each.commit for each in ranked(span, Clues(ops={"add": 1}))) == [9]


def test_the_revert_of_a_revert_is_the_change(made):
    made.branch("main", "refs/tags/v1.1.0")
    landed = made.commit("Sum again (#8)", source("d", "b", "b"))
    undone = made.commit(
        f'Revert "Sum again (#8)"\n\nThis reverts commit {landed}.', source("c", "b", "b")
    )
    again = made.commit(
        f'Revert "Revert "Sum again (#8)""\n\nThis reverts commit {undone}.', source("d", "b", "b")
    )

    span = span_between(Repository(made.folder), ENDS[1], [again])
    assert [each.hash for each in span.in_effect] == [again]


def test_a_commits_earlier_landing_its_revert_and_its_cherry_pick(made):
    def relatives(sha, *ends):
        span = span_between(Repository(made.folder), *ends)
        commit = next(each for each in span.commits if each.hash == sha)
        return [
            (each.relation, each.commit.pull_request)
            for each in relatives_of(commit, span, [SUM], [])
        ]

    assert relatives(made.fix, *ENDS) == [
        ("earlier landing", 2),
        ("revert", None),
        ("cherry-pick", 7),
    ]
    assert relatives(made.pick, ENDS[0], ["refs/tags/v1.0.1"]) == [("original", 4)]


def test_a_wheels_own_commit_comes_before_the_tag_and_a_nightly_stands_for_its_source(made):
    repository = Repository(made.folder)
    nightly = made.commit(f"2020-01-01 nightly release ({made.fix})")

    assert span_between(repository, ENDS[0], [made.fix, *ENDS[1]]).newer == made.fix
    assert span_between(repository, ENDS[0], [nightly]).newer == made.fix
    assert span_between(repository, ENDS[0], ["f" * 40, *ENDS[1]]).commits[0].pull_request == 5


def test_an_address_is_fetched_once_without_blobs_and_its_size_is_said_first(made, own_store):
    repository = open_repository(made.url, own_store)
    span = span_between(repository, ["f" * 40, *ENDS[0]], ENDS[1])
    kinds = ("cat-file", "--batch-all-objects", "--batch-check=%(objecttype)")

    assert "blob" not in repository.git(*kinds)
    assert len(own_store.progress.said) == 1 and " MB " in own_store.progress.said[0]
    suspects = ranked(span, CLUES)
    assert suspects[0].commit.hash == made.fix
    assert len([*repository.folder.glob("objects/pack/*.pack")]) == 4  # two ends, sources, tests
    shutil.rmtree(made.folder)
    again = open_repository(made.url, own_store)
    assert ranked(span_between(again, ["f" * 40, *ENDS[0]], ENDS[1]), CLUES) == suspects


def test_an_address_that_cannot_be_reached_says_so_without_its_password(own_store):
    repository = open_repository("http://me:hunter2secret@127.0.0.1:1/pytorch", own_store)
    with pytest.raises(UnavailableError, match=r"could not be fetched.*--history") as raised:
        repository.find(ENDS[0])
    stored = b"".join(
        each.read_bytes() for each in own_store.histories.rglob("*") if each.is_file()
    )
    assert "hunter2" not in f"{raised.value}{own_store.progress.said}{stored}"


def test_nothing_is_written_to_a_checkout_even_if_it_lacks_blobs(made, tmp_path):
    clone = tmp_path / "partial"
    subprocess.run(
        ["git", "clone", "-q", "--bare", "--filter=blob:none", made.url, clone], check=True
    )
    before = state_of(clone), state_of(made.folder)

    with pytest.raises(UnavailableError, match="lacks the files"):
        ranked(span_between(Repository(clone), ["f" * 40, *ENDS[0]], ENDS[1]), CLUES)
    assert ranked(span_between(Repository(made.folder), *ENDS), CLUES)
    assert (state_of(clone), state_of(made.folder)) == before


def test_a_shallow_checkout_and_a_missing_tag_say_what_to_run(made, tmp_path):
    clone = tmp_path / "shallow"
    subprocess.run(
        ["git", "clone", "-q", "--bare", "--depth=2", "--no-single-branch", made.url, clone],
        check=True,
    )
    with pytest.raises(UnavailableError, match="--unshallow"):
        span_between(Repository(clone), *ENDS)
    with pytest.raises(UnavailableError, match=r"no v9\.0\.0.*fetch --tags"):
        span_between(Repository(made.folder), ENDS[0], ["refs/tags/v9.0.0"])


def test_the_users_git_settings_change_nothing(made, monkeypatch):
    usual = ranked(span_between(Repository(made.folder), *ENDS), CLUES)
    settings = {
        "diff.noprefix": "true",
        "diff.external": "false",
        "color.ui": "always",
        "log.showSignature": "true",
        "i18n.logOutputEncoding": "UTF-16",
    }
    for name, value in settings.items():
        made.git("config", name, value)
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert ranked(span_between(Repository(made.folder), *ENDS), CLUES) == usual


def test_the_flag_comes_before_the_variable_and_that_before_pytorchs_address(
    made, monkeypatch, tmp_path
):
    monkeypatch.setenv("TORCHREPRO_HISTORY", str(made.folder / "aten"))
    assert history_place(None) == made.folder
    assert history_place("None") is None
    assert history_place("git@example.invalid:torch.git") == "git@example.invalid:torch.git"
    monkeypatch.delenv("TORCHREPRO_HISTORY")
    assert history_place(None) == PYTORCH
    for bad in ("", "--upload-pack=x", str(tmp_path)):
        with pytest.raises(UsageError, match="Give a checkout"):
            history_place(bad)
