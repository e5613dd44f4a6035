"""What the words around a block or a version say of it."""

import re

from torchrepro.issues.passages import Passage, sentences_of

_NOT = r"(?:\bnot|n['’]t|\bno longer|\bnever|\bno|\bwithout|\bstop(?:s|ped)|\bcannot|\bdoesnt)"  # noqa: RUF001
_WORKS = (
    r"work(?:s|ed|ing)?\b(?! ?-?around)|\bfine\b|\bok(?:ay)?\b|\bpass(?:es|ed)\b(?! (?:to|in|as)\b)"
    r"|succe(?:ed|ss)\w*|\bcorrect(?:ly)?\b|as expected|\bgood\b|\bfix(?:es|ed)\b"
    r"|\b(?:re)?solve[sd]|(?:goes|went) away|disappear\w*|\bproperly|\bfast\b|\bright\b"
)
_FAILS = (
    r"\bfail\w*|\berror\w*|\w+Error\b|crash\w*|seg ?fault\w*|segmentation|\braise\w*|\bthrow\w*"
    r"|\bhang\w*|\bwrong\w*|\bincorrect\w*|\bbr(?:eak\w*|oke\w*)|\bbug\w*|\bexception|\bnans?\b"
    r"|\brepro\w*|\bhappen\w*|\boccur\w*|\btrigger\w*|\bproblem|\bissue|\bbad\b|\bslow\w*|\bleak\w*"
    r"|\bregress\w*|\baffect\w*|\bpresent\b|\bthe case\b"
)
_JUDGING = re.compile(
    rf"(?P<negated>{_NOT} +(?:\w+ +){{0,3}}?)?(?:(?P<works>{_WORKS})|(?P<fails>{_FAILS}))", re.I
)
_CURES = re.compile(
    r"work ?-?around|\b(?:possible|proposed|suggested|potential|temporary|simple|the|my|a) "
    r"(?:fix|solution|patch)|\b(?:fix|avoid|solve|resolve|circumvent)\w* (?:it|this|that|the|by)\b"
    r"|^\W*(?:fix|solution|alternatives?)\W*$",
    re.IGNORECASE,
)
_WISHES = re.compile(
    r"(?<!as )(?<!un)expect|\bshould\b|\bwould\b|\bought\b|ideally|desired|\bcorrect (?:\w+ )?"
    r"(?:output|result|value|answer)",
    re.IGNORECASE,
)
_FACTS = re.compile(r"\bactual|\binstead\b|\bbut\b|\bgot\b|\bobserved|\bcurrent|however", re.I)
_BOTH = re.compile(r"(?i)(actual|observed)[\w ]{0,12}(vs\.?|versus|and|/|&) *expected")
_WRONG = re.compile(
    r"(?<!not )\b(?:wrong|incorrect|buggy|bad\b|unexpected|broken|mismatch|garbage"
    r"|(?:actual|observed|current)\b(?!.*expect))",
    re.IGNORECASE,
)
_DENIES = re.compile(rf"{_NOT} +(?:\w+ +)?(?:seg|crash|hang|rais|throw|error|fail)", re.IGNORECASE)
_SENTENCE_BEGINS = re.compile(r"[.!?] +(?=[A-Z`])|\n")
_AGAINST_ANOTHER = re.compile(
    r"[^.`\n]{0,60}?(instead of|rather than|\bshould\b|\bexpected:? +[`\d]|is expected to"
    r"|which is (wrong|incorrect)|\b(while|whereas|where) (numpy|eager|scipy))",
    re.IGNORECASE,
)
_NOT_AS_WISHED = re.compile(rf"{_NOT} +(?:\w+ +){{0,3}}?expect(?:ed)?\b", re.IGNORECASE)
_REFERS_BACK = re.compile(r"(?i)\W*((?:which|this|that) is [\w ]{1,30}?|as expected)(?:[.,;:]|$)")
_NO_BUG_HERE = re.compile(rf"(?i){_NOT} (?:\w+ ){{0,2}}repro|\b(that|this|which) (fixed|solved) it")
_OF_ANOTHER_LIBRARY = re.compile(
    r"(?i)\b(numpy|scipy|tensorflow|jax) (\w+ )?(gives|returns|prints)"
)
CLAUSES = re.compile(r"[;,]? ?\b(?:but|however|whereas|while|yet|although|though)\b|;", re.I)


def stance(words: str) -> int:
    """1 when they say that something works, -1 that it fails, and 0 for neither."""
    found = list(_JUDGING.finditer(words))
    signs = [(1 if each["works"] else -1) * (-1 if each["negated"] else 1) for each in found]
    # "fixes the error" and "no error is raised" name a failure only to deny it.
    if signs and signs[0] > 0 and (found[0]["negated"] or re.match("fix|(re)?solv", found[0][0])):
        return 1
    cure = any(re.match("fix|(re)?solv|goes|went|disapp", each[0], re.I) for each in found[-1:])
    return 1 if cure else signs[-1] if signs else 0


def last_words(passage: Passage) -> str:
    """The sentence that introduces a block."""
    return "".join(sentences_of(passage.lead)[-1:])


def is_a_cure(passage: Passage) -> bool:
    words = last_words(passage)
    fails_too = stance(CLAUSES.split(words)[-1]) < 0 and not _CURES.search(CLAUSES.split(words)[-1])
    return bool(_CURES.search(passage.heading) or (_CURES.search(words) and not fails_too))


def is_said_to_work(passage: Passage) -> bool:
    words = last_words(passage)
    # "It works on 1.4" under a script that fails elsewhere is no word against the script.
    return stance(CLAUSES.split(words)[-1]) > 0


def calls_it_wrong(words: str) -> bool:
    last = CLAUSES.split(words)[-1]
    return bool(_WRONG.search(last) or _NOT_AS_WISHED.search(last)) and not is_a_wish(last)


def approves(words: str) -> bool:
    """Whether they bring in an error as the right behaviour."""
    last = CLAUSES.split(words)[-1]
    return bool(re.search(r"(?i)\b(correctly|properly|rightly|as expected|as it should)", last))


def denies_a_failure(words: str) -> bool:
    return bool(_DENIES.search(words))


def is_wished_at(text: str, offset: int) -> bool:
    """Whether the sentence so far makes what stands there a wish, or the right behaviour."""
    before = _SENTENCE_BEGINS.split(text[max(offset - 300, 0) : offset])[-1]
    before = re.split(r"Error|Exception", before)[0]
    last = CLAUSES.split(before)[-1]
    is_set_against = re.search(r"(instead of|rather than|, not)\W*$", last)
    return bool(is_set_against or is_a_wish(before) or approves(last) or denies_a_failure(last))


def is_called_wrong_at(text: str, start: int, end: int) -> bool:
    """Whether its sentence sets the value there against the one that was wanted."""
    before = _SENTENCE_BEGINS.split(text[max(start - 300, 0) : start])[-1]
    *earlier, own = CLAUSES.split(before)
    return bool(
        _AGAINST_ANOTHER.match(text, end) or calls_it_wrong(own) or any(map(is_a_wish, earlier))
    )


def judgement_after(passage: Passage) -> int:
    """1 if the words just under a block say that it is right, and -1 that it is wrong."""
    words = "".join(sentences_of(passage.trail[:1000])[:1])
    if _NO_BUG_HERE.search(words):
        return 1
    found = _REFERS_BACK.match(words)
    return 0 if not found else -1 if calls_it_wrong(found[1]) else max(stance(found[1]), 0)


def is_a_wish(words: str, heading: str = "") -> bool:
    """Whether they bring in what should have happened."""
    if _BOTH.search(words) or _NOT_AS_WISHED.search(words):
        return False
    if _OF_ANOTHER_LIBRARY.search(CLAUSES.split(words)[-1]):
        return True
    wishes, facts = (list(each.finditer(words)) for each in (_WISHES, _FACTS))
    if wishes or (facts and words != heading):
        return bool(wishes) and (not facts or facts[-1].start() < wishes[-1].start())
    return bool(_WISHES.search(heading)) and not _FACTS.search(heading)
