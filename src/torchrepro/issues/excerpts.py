"""The parts of a report in which a run is looked for, each with what the report says of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchrepro.issues import complaints, phrases
from torchrepro.issues.assembly import Piece
from torchrepro.issues.comments import comments_in, with_noted_values_printed
from torchrepro.issues.environment import without_the_environment
from torchrepro.issues.issue import Excerpt, Form, Role, Versions
from torchrepro.issues.passages import Passage
from torchrepro.issues.versions import is_same, mentions_in

_SOURCE_CODE = ("c", "cc", "cpp", "c++", "cuda", "diff", "patch")
_ABOUT_THE_MACHINE = re.compile(r"(?i)\W*(versions?|environment|system info\w*)\W*")
_FRAME = re.compile(r'(?m)^[ \t]*(File "|Traceback)')
_LABEL = re.compile(r"(?m)^[ #*=-]*([A-Za-z][^\n:=\[]{2,60}):[ *]*$|^# *([A-Za-z][^\n]{2,60})$")


def excerpts_of(
    passages: Sequence[Passage], blocks: Sequence[Piece], versions: Versions
) -> list[Excerpt]:
    """Those that are likeliest to quote the bug's error come first."""
    code = "\n".join(each.code for each in blocks)
    pasted = sorted(_pasted(blocks, code, versions), key=lambda each: each.follows is None)
    written = sorted((each for each in passages if not each.is_block), key=lambda p: p.is_title)
    found = [*pasted, *_in_the_code(blocks), *_of_prose(written, versions)]
    cleaned = (replace(each, text=without_the_environment(each.text)) for each in found)
    return [
        each if each.role == "right" else replace(each, complaint=complaints.quoted_in(each))
        for each in dict.fromkeys(cleaned)
        if each.text.strip()
    ]


def _pasted(blocks: Sequence[Piece], code: str, versions: Versions) -> Iterator[Excerpt]:
    owner = None
    for block in blocks:
        passage = block.passage
        if block.code and block.objection != "quoted source":
            owner = block
        if passage.language in _SOURCE_CODE and not block.code:
            continue
        is_of_a_control = (
            owner
            and owner.objection in ("a workaround", "what was expected")
            and owner.passage.post == passage.post
        )
        for label, text in _sections(block.snippet.output, code):
            labelled = replace(passage, lead=label) if label else passage
            role, release = _role_of(labelled, text, versions)
            follows = owner.position if owner and owner.passage.post == passage.post else None
            is_right = is_of_a_control and role != "wrong"
            is_data = _ABOUT_THE_MACHINE.fullmatch(passage.heading) and not _FRAME.search(text)
            form: Form = "aside" if is_data and not block.code else "block"
            yield Excerpt(text, form, "right" if is_right else role, passage.post, follows, release)


def _sections(output: str, code: str) -> Iterator[tuple[str, str]]:
    """One block may hold what is right and what is wrong, under labels that its author typed."""
    label, start = "", 0
    for found in _LABEL.finditer(output):
        words = found[1] or found[2]
        judges = phrases.is_a_wish(words) or phrases.calls_it_wrong(words) or [*mentions_in(words)]
        if judges and "Error" not in words and words not in code:
            yield label, output[start : found.start()]
            label, start = words, found.end()
    yield label, output[start:]


def _in_the_code(blocks: Sequence[Piece]) -> Iterator[Excerpt]:
    for block in (each for each in blocks if each.code and each.objection != "quoted source"):
        role: Role = "right" if block.objection == "a workaround" else "shown"
        place = block.passage.post, block.position
        yield Excerpt(comments_in(block.code), "aside", role, *place)
        role = "right" if block.objection else "shown"
        yield Excerpt(with_noted_values_printed(block.code)[1], "noted values", role, *place)


def _of_prose(passages: Sequence[Passage], versions: Versions) -> Iterator[Excerpt]:
    """A traceback with no fence is one excerpt, although its blank lines part paragraphs."""
    loose: dict[int, list[str]] = {}
    for passage in (each for each in passages if _FRAME.search(each.text)):
        loose.setdefault(passage.post, []).append(passage.text)
    for post, texts in loose.items():
        yield Excerpt("\n\n".join(texts), "block", post=post)
    for passage in (each for each in passages if not _FRAME.search(each.text)):
        label = _LABEL.match(passage.text)
        lead = label[0] if label else passage.lead if passage.lead.endswith(":") else ""
        role, release = _role_of(replace(passage, lead=lead), passage.text, versions)
        yield Excerpt(passage.text, "prose", role, passage.post, release=release)


def _role_of(passage: Passage, text: str, versions: Versions) -> tuple[Role, str]:
    """With the release that its introduction names."""
    words = phrases.last_words(passage)
    named = [version for version, _ in mentions_in(words)]
    is_ours = any(is_same(each, versions.torch or "0") for each in named)
    release = (versions.torch or "") if is_ours else "".join(named[-1:])
    is_of_the_good = release and not is_ours and versions.good and is_same(release, versions.good)
    is_asked_for = words != passage.heading and phrases.is_a_wish(words)
    if is_asked_for or phrases.is_a_cure(passage) or is_of_the_good:
        return "right", release
    if phrases.calls_it_wrong(words) or (after := phrases.judgement_after(passage)) < 0:
        return "wrong", release
    if after > 0:
        return "right", release
    if re.search(r"Error\b|core dumped", text):
        # Nobody types out the frames of an error that they only wish for.
        is_wished = phrases.is_a_wish(words, passage.heading) and not _FRAME.search(text)
        return "right" if is_wished or phrases.approves(words) else "shown", release
    is_right = phrases.is_a_wish(words, passage.heading) or phrases.is_said_to_work(passage)
    return "right" if is_right else "shown", release
