"""From the text of a bug report to an `Issue`."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.issues import complaints, installs, phrases, shell
from torchrepro.issues.assembly import Piece
from torchrepro.issues.candidates import candidates_of
from torchrepro.issues.comments import comments_in
from torchrepro.issues.excerpts import excerpts_of
from torchrepro.issues.github import GitHub
from torchrepro.issues.issue import SCRIPT, Candidate, Excerpt, Issue, Versions, is_url
from torchrepro.issues.limits import MOST_COMMENTS, MOST_LINES, MOST_PIECES, PastALimitError
from torchrepro.issues.origin import SIZE_LIMIT, Comment, IssueText, text_in
from torchrepro.issues.passages import Passage, passages_of
from torchrepro.issues.snippets import Snippet, dissect
from torchrepro.issues.statements import is_code
from torchrepro.issues.threads import saved_thread
from torchrepro.issues.versions import versions_in, with_later_versions
from torchrepro.progress import Progress
from torchrepro.source.references import references
from torchrepro.source.syntax import MOST_NESTED, is_too_deep
from torchrepro.text import one_line, printable

_NOTEBOOK = re.compile(r"<ipython-input-|\bCell In ?\[\d|/ipykernel_\d|\bInput In \[\d")
_SPAN = re.compile(r"(?<!`)(`++)([^`]++)\1")
_ASK = "Ask its author for"


@dataclass(frozen=True)
class _Post:
    comment: Comment
    passages: Sequence[Passage]
    blocks: Sequence[Piece]
    versions: Versions


def read_issue(
    target: Path | str,
    progress: Progress,
    script: Path | None = None,
    date: datetime.date | None = None,
) -> Issue:
    """`script` stands in for the report's code, and `date` for its own."""
    given = _given_script(script) if script else None
    if is_url(target):
        text = GitHub(progress).issue(str(target))
    elif not (path := Path(target)).exists() or path.is_dir():
        raise UsageError(f"There is no report {path}. Give a markdown file or an issue's URL.")
    elif path.suffix.lower() == ".json":
        text = saved_thread(path)
    else:
        text = IssueText(path.stem, text_in(path, "report"), str(path))
    return understand(replace(text, date=date or text.date), given)


def understand(text: IssueText, given: Candidate | None = None) -> Issue:
    """Raises UsageError, with what to ask the author, when there is no code at all."""
    try:
        return _understand(text, given)
    except PastALimitError as error:
        raise UsageError(f"{text.source} {error}. {_ASK} one short script.") from None


def _given_script(path: Path) -> Candidate:
    if path.suffix.lower() in (".ipynb", ".md", ".json", ".sh"):
        raise UsageError(f"--script takes a Python file, and {path} is none. Save its code as one.")
    if not (code := text_in(path, "script")).strip():
        raise UsageError(f"{path} is empty. Give --script the code that shows the bug.")
    return Candidate(code, f"{path.name}, given with --script")


def _understand(text: IssueText, given: Candidate | None) -> Issue:
    posts = _posts_within_limits(text)
    passages = [each for post in posts for each in post.passages]
    blocks = [each for post in posts for each in post.blocks]
    by_the_author_first = sorted(posts, key=lambda each: not each.comment.is_by_the_author)
    versions = with_later_versions([each.versions for each in by_the_author_first])
    excerpts = excerpts_of(passages, blocks, versions)
    title = next((one_line(each.text) for each in posts[0].passages if each.is_title), "")
    inline = [*_inline_code(passages)]
    has_room = not any(each.code for each in blocks) or len(inline) <= MOST_PIECES
    found = candidates_of([*blocks, *_within_limits(inline if has_room else [])], excerpts, title)
    if given:
        found = [replace(given, modules=found[0].modules if found else {})]
    if not found:
        raise UsageError(
            f"{text.source} has no Python code. {_ASK} a short script that runs by itself, its "
            "whole error or output, and the output of `python -m torch.utils.collect_env`. "
            "Or write one, and give it with --script."
        )
    authors = frozenset(each.comment.number for each in posts if each.comment.is_by_the_author)
    main = _main_posts(authors, excerpts)
    told = [each for each in excerpts if each.post in main]
    commands = {post.comment.number: _commands(post) for post in posts}
    return Issue(
        text.name,
        tuple(_equipped(e, commands[0] + commands[e.post] * bool(e.post), versions) for e in found),
        tuple(excerpts),
        versions,
        title,
        text.source,
        text.date,
        None if any(each.complaint for each in told) else complaints.silent_symptom(told),
        bool(_NOTEBOOK.search(text.body)),
        main,
        authors,
        len(posts) - 1,
        text.unread + len(text.comments) - len(posts[1:]),
        text.address,
    )


def _posts_within_limits(text: IssueText) -> list[_Post]:
    posts = [_post(Comment(text.body, True, 0), 0)]
    pieces, size = [*_within_limits(posts[0].blocks)], len(text.body)
    position = len(posts[0].passages)
    for comment in text.comments[:MOST_COMMENTS]:
        if (size := size + len(comment.text)) > SIZE_LIMIT:
            break
        try:
            post = _post(comment, position)
            pieces = [*_within_limits([*pieces, *post.blocks])]
        except PastALimitError:
            break
        posts.append(post)
        position += len(post.passages)
    return posts


def _post(comment: Comment, position: int) -> _Post:
    """A reply quotes what it answers, and that has been read."""
    body = re.sub(r"(?m)^>(?!>>).*", "", comment.text) if comment.number else comment.text
    passages = [replace(each, post=comment.number) for each in passages_of(body)]
    fenced = [(at, each) for at, each in enumerate(passages, position) if each.is_block]
    blocks = [
        Piece(at, each, dissect(each.text, each.language), number)
        for number, (at, each) in enumerate(fenced, 1)
    ]
    if len(with_code := [each for each in blocks if each.code]) == 1 and not comment.number:
        # The only script is no workaround, whatever its introduction mentions.
        only = with_code[0]
        if only.objection == "a workaround" and not phrases.is_a_cure(
            replace(only.passage, lead="")
        ):
            blocks[blocks.index(only)] = replace(only, passage=replace(only.passage, lead=""))
    uses_vision = any("torchvision" in each.code for each in blocks)
    return _Post(comment, passages, blocks, versions_in(printable(body), passages, uses_vision))


def _within_limits(pieces: Sequence[Piece]) -> list[Piece]:
    """Those that hold code."""
    with_code = [each for each in pieces if each.code or each.snippet.broken]
    if sum(each.code.count("\n") for each in with_code) > MOST_LINES:
        raise PastALimitError(f"has over {MOST_LINES} lines of code")
    if len(with_code) > MOST_PIECES:
        raise PastALimitError(f"has over {MOST_PIECES} pieces of code")
    if any(is_too_deep(each.code) for each in with_code):
        raise PastALimitError(f"has an expression nested over {MOST_NESTED} deep")
    return with_code


def _inline_code(passages: Sequence[Passage]) -> Iterator[Piece]:
    """A short bug may be told in a sentence, or as a list of steps."""
    for position, passage in enumerate(passages):
        for span in _SPAN.finditer("" if passage.is_block else passage.text):
            is_a_step = span[0] == passage.text.rstrip(".") and "(" in span[2]
            has_inputs = re.search(r"torch\.[\w.]+\([^)]", span[2])
            if (has_inputs or is_a_step) and "..." not in span[2]:
                snippet = dissect(span[2].strip(), "python")
                lead = passage.text[max(span.start() - 1000, 0) : span.start()]
                if is_code(snippet.code):
                    yield Piece(position, replace(passage, lead=lead), Snippet(snippet.statements))


def _main_posts(own: frozenset[int], excerpts: Sequence[Excerpt]) -> frozenset[int]:
    """The description; and if that pastes nothing, its author's comments, or else the first."""
    telling = sorted(
        each.post
        for each in excerpts
        if each.complaint or (each.holds_output and each.role != "right")
    )
    if 0 in telling:
        return frozenset({0})
    errors = sorted(each.post for each in excerpts if each.complaint and each.form == "block")
    return frozenset(own if own & {*telling} else {*own, *errors[:1]})


def _commands(post: _Post) -> list[str]:
    commands = [
        command
        for each in post.blocks
        if not phrases.is_a_cure(each.passage) and not phrases.is_said_to_work(each.passage)
        for command in each.snippet.commands
    ]
    for passage in (replace(each, lead="") for each in post.passages if not each.is_block):
        if not (phrases.is_a_wish("", passage.heading) or phrases.is_a_cure(passage)):
            commands += re.findall(r"`([^`\n]+)`", passage.text)
            commands += re.findall(r"(?m)^\$? *(torchrun .*)", passage.text)
    return commands + re.findall(r"(?m)^RUN (.*pip3? +install .*)", post.comment.text)


def _equipped(candidate: Candidate, commands: Sequence[str], versions: Versions) -> Candidate:
    """With its launcher and its packages."""
    comments = comments_in(candidate.code).split("\n")
    sources = [candidate.code, *candidate.modules.values()]
    imports = {name.split(".")[0] for each in sources for name in references(each.encode()).modules}
    imports -= {name.removesuffix(".py") for name in candidate.modules}
    packages = installs.packages_for(commands, comments, imports, versions.packages)
    left_out = (
        f"not installed, since {why}: {one_line(' '.join(words), 200)}"
        for why, words in packages.left_out.items()
    )
    # A script that was finished by hand is started as its own comment says.
    launch = shell.launch_comment(comments, SCRIPT) if candidate.positions is None else ""
    launch = launch or shell.launch_comment([*commands, *comments], SCRIPT)
    return replace(
        candidate,
        code=candidate.code if launch in candidate.code else launch + candidate.code,
        packages=tuple(packages.taken),
        remarks=(*candidate.remarks, *left_out),
    )
