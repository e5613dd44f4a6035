"""From the text of a bug report to an `Issue`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.issues import blame, complaints, installs, outputs, phrases, shell
from torchrepro.issues.assembly import Assembly, Piece, assemble
from torchrepro.issues.github import GitHub
from torchrepro.issues.issue import SCRIPT, Complaint, Issue, Versions, is_url, underlined
from torchrepro.issues.limits import MOST_LINES, MOST_PIECES, PastALimitError
from torchrepro.issues.origin import IssueText, text_of_file
from torchrepro.issues.passages import Passage, passages_of
from torchrepro.issues.snippets import Snippet, dissect
from torchrepro.issues.statements import is_code
from torchrepro.issues.versions import is_same, mentions_in, versions_in
from torchrepro.progress import Progress
from torchrepro.source.idleness import why_nothing_runs
from torchrepro.source.references import references
from torchrepro.source.syntax import MOST_NESTED, is_too_deep
from torchrepro.source.test_discovery import tests_never_run
from torchrepro.text import count_of, one_line, printable

_ENVIRONMENT = re.compile(
    r"PyTorch version|Collecting environment|\[pip3?\] |^Python version", re.M
)
_CHECKS_ITSELF = re.compile(
    r"^ *assert\b|\bassert_\w+\(|\bself\.assert|\bgradcheck\(", re.MULTILINE
)
_NOTEBOOK = re.compile(r"<ipython-input-|\bCell In ?\[\d|/ipykernel_\d|\bInput In \[\d")
_NOT_OUTPUT = ("c", "cpp", "c++", "cuda", "diff", "patch")
_ASK = "Ask its author for"


def read_issue(target: Path | str, progress: Progress) -> Issue:
    text = GitHub(progress).issue(str(target)) if is_url(target) else text_of_file(Path(target))
    return understand(text)


def understand(text: IssueText) -> Issue:
    """Raises UsageError, with what to ask the author, when there is no code that could run."""
    try:
        return _understand(text)
    except PastALimitError as error:
        raise UsageError(f"{text.source} {error}. {_ASK} one short script.") from None


def _understand(text: IssueText) -> Issue:
    passages = passages_of(text.body)
    numbered = [(index, each) for index, each in enumerate(passages) if each.is_block]
    blocks = [Piece(i, each, dissect(each.text, each.language)) for i, each in numbered]
    prose = [each for each in passages if not each.is_block]
    quoted = "\n".join(each.snippet.output for each in blocks)
    found = assemble(_within_limits(blocks), quoted)
    found = found or assemble(_within_limits([*_inline_code(passages)]), quoted)
    found = _usable(found, blocks, text.source)
    versions = versions_in(printable(text.body), passages, "torchvision" in found.code)

    results = [*_results(found, blocks, versions)]
    facts = [each.text for each in prose if not _is_beside_the_point(each)]
    code, in_comments = outputs.in_comments(found.code)
    complaint = _quoted_complaint(found, results, prose) or complaints.only_named(facts)
    output = (
        ""
        if complaint and complaint.is_pasted
        else _pasted_output(found, results, in_comments, facts)
    )
    symptom = None if complaint else complaints.silent_symptom(facts)
    if symptom == "hang" or (symptom and "tensor(" not in output):
        output = ""  # timings, or what came before the hang
    elif symptom:
        symptom = None
    if not complaint and not symptom:
        complaint = _unquoted_complaint(found.code, results, facts, has_output=bool(output))
    script = outputs.printing_its_last_value(code) if output or not complaint else found.code

    commands = [
        command
        for each in blocks
        if not phrases.is_a_cure(each.passage) and not phrases.is_said_to_work(each.passage)
        for command in each.snippet.commands
    ]
    commands += [span for each in facts for span in re.findall(r"`([^`\n]+)`", each)]
    commands += [line for each in facts for line in re.findall(r"(?m)^\$? *(torchrun .*)", each)]
    commands += re.findall(r"(?m)^RUN (.*pip3? +install .*)", text.body)
    comments = outputs.comments_in(script).split("\n")
    sources = [script, *found.modules.values()]
    imports = {name.split(".")[0] for each in sources for name in references(each.encode()).modules}
    imports -= {name.removesuffix(".py") for name in found.modules}
    packages = installs.packages_for(commands, comments, imports, versions.packages)
    return Issue(
        text.name,
        shell.launch_comment([*commands, *comments], SCRIPT) + script.strip("\n") + "\n",
        versions,
        next((one_line(each.text) for each in prose if each.is_title), ""),
        text.source,
        text.date,
        found.modules,
        tuple(packages.taken),
        complaint,
        output,
        symptom,
        tuple(_remarks(found, packages)),
        blame.failing_lines(script, quoted, facts),
        underlined(text.body),
        bool(_NOTEBOOK.search(text.body)),
        complaints.misses_an_error(facts),
    )


def _within_limits(pieces: Sequence[Piece]) -> Sequence[Piece]:
    codes = [each.code for each in pieces if each.code or each.snippet.broken]
    if sum(code.count("\n") for code in codes) > MOST_LINES:
        raise PastALimitError(f"has over {MOST_LINES} lines of code")
    if len(codes) > MOST_PIECES:
        raise PastALimitError(f"has over {MOST_PIECES} pieces of code")
    if any(map(is_too_deep, codes)):
        raise PastALimitError(f"has an expression nested over {MOST_NESTED} deep")
    return pieces


def _usable(found: Assembly | None, blocks: Sequence[Piece], name: str) -> Assembly:
    if found is None:
        raise UsageError(
            f"{name} has no Python code. {_ASK} a short script that runs by itself, its "
            "whole error or output, and the output of `python -m torch.utils.collect_env`."
        )
    if broken := next(filter(None, (each.snippet.broken for each in found.pieces)), None):
        raise UsageError(
            f"The code in {name} is not valid Python at `{one_line(broken, 100)}`. "
            f"{_ASK} the script as it was run, in a fenced block."
        )
    if names := found.undefined:
        raise UsageError(
            f"The code in {name} uses {', '.join(names[:5])} without defining "
            f"{'them' if names[1:] else 'it'}. {_ASK} a script that runs by itself."
        )
    source = found.code.encode()
    if not re.search(r"(?m)^(?!import |from |#)\S", found.code) and not re.search(
        "Error", " ".join(each.snippet.output for each in blocks)
    ):
        raise UsageError(f"The code in {name} only imports. {_ASK} the lines that show the bug.")
    if (idle := why_nothing_runs(source)) and not tests_never_run(source):
        raise UsageError(
            f"The code in {name} does nothing: {idle}. {_ASK} the "
            "lines that call it, with their inputs."
        )
    return found


def _inline_code(passages: Sequence[Passage]) -> Iterator[Piece]:
    """A short bug may be told in a sentence."""
    for index, passage in enumerate(passages):
        for span in re.finditer(r"(?<!`)(`++)([^`]++)\1", "" if passage.is_block else passage.text):
            snippet = dissect(span[2].strip(), "python")
            has_inputs = re.search(r"torch\.[\w.]+\([^)]", snippet.code) and "..." not in span[2]
            if has_inputs and is_code(snippet.code):
                lead = passage.text[max(span.start() - 1000, 0) : span.start()]
                yield Piece(index, replace(passage, lead=lead), Snippet(snippet.statements))


def _is_beside_the_point(passage: Passage) -> bool:
    return phrases.is_a_wish("", passage.heading) or phrases.is_a_cure(replace(passage, lead=""))


def _results(found: Assembly, blocks: Sequence[Piece], versions: Versions) -> Iterator[Piece]:
    """The blocks that show what the script did, the likeliest first."""
    ranked, owner = [], None
    for block in blocks:
        owner = block if block.code else owner
        words = phrases.last_words(block.passage)
        named = [version for version, _ in mentions_in(words)]
        is_ours = any(is_same(each, versions.torch or each) for each in named)
        if block not in found.pieces and (
            not block.snippet.output
            or phrases.is_a_wish(words, block.passage.heading)
            or phrases.is_a_cure(block.passage)
            or (
                phrases.is_said_to_work(block.passage)
                and not re.search("Error", block.passage.text)
            )
            or (named and versions.good and not is_ours and is_same(named[-1], versions.good))
            or (owner and owner not in found.pieces and owner.objection == "a workaround")
        ):
            continue
        follows_it = owner in found.pieces
        ranked.append((not follows_it, owner is not None and not follows_it, not is_ours, block))
    for *_, block in sorted(ranked, key=lambda each: each[:3]):
        yield block


def _quoted_complaint(
    found: Assembly, results: Sequence[Piece], prose: Sequence[Passage]
) -> Complaint | None:
    facts = [each for each in prose if not _is_beside_the_point(each)]
    comments = outputs.comments_in(found.code).split("\n")
    factual = [line for line in comments if not phrases.is_a_wish(line.partition("Error")[0])]
    loose = [each.text for each in facts if re.search(r'(?m)^[ \t]*(File "|Traceback)', each.text)]
    pasted = map(
        complaints.in_output, [*(each.snippet.output for each in results), "\n\n".join(loose)]
    )
    candidates = [
        *(replace(each, is_pasted=True) for each in pasted if each),
        complaints.in_output("\n".join(factual)),
        *(complaints.in_prose(each.text) for each in sorted(facts, key=lambda p: p.is_title)),
        *(
            complaints.in_a_bare_message(each.snippet.output, phrases.last_words(each.passage))
            for each in results
            if not each.code
        ),
    ]
    return min(filter(None, candidates), key=lambda each: each.is_vague, default=None)


def _unquoted_complaint(
    code: str, results: Sequence[Piece], facts: Sequence[str], *, has_output: bool
) -> Complaint | None:
    if re.search(r"\bwarn", " ".join(facts), re.IGNORECASE):
        texts = [*(each.snippet.output for each in results), *facts]
        if warning := next(filter(None, map(complaints.as_a_warning, texts)), None):
            return warning
    if has_output:
        return None
    if _CHECKS_ITSELF.search(code):
        patterns = (r"^(\w+\.)*(AssertionError|GradcheckError)\b", "Jacobian mismatch")
        return Complaint("a failure of the script's own check", patterns, is_vague=True)
    return complaints.any_crash(facts)


def _pasted_output(
    found: Assembly, results: Sequence[Piece], in_comments: str, facts: Sequence[str]
) -> str:
    shown = [each for each in results if not _ENVIRONMENT.search(each.passage.text)]
    others = [each for each in shown if not each.code and each.passage.language not in _NOT_OUTPUT]
    texts = [
        "\n".join(filter(None, (each.snippet.output for each in found.pieces))),
        *(each.snippet.output for each in others),
        in_comments,
        *map(outputs.in_prose, facts),
    ]
    texts = [each for each in texts if "Traceback (most recent" not in each]  # with its end cut off
    return next(filter(None, map(outputs.without_chatter, texts)), "")


def _remarks(found: Assembly, packages: installs.Packages) -> Iterator[str]:
    if len(found.pieces) > 1:
        yield f"joined from {len(found.pieces)} blocks"
    if found.modules:
        yield f"with {', '.join(found.modules)}"
    if found.supplied:
        yield f"added {'; '.join(found.supplied)}"
    for why, count in Counter(found.left_out).items():
        yield f"left out {count_of(count, 'block')} ({why})"
    for why, words in packages.left_out.items():
        yield f"not installed, since {why}: {one_line(' '.join(words), 200)}"
