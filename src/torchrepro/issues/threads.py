"""An issue with its comments, from the JSON of GitHub's REST API or of `gh issue view`."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from torchrepro.errors import UsageError
from torchrepro.issues.origin import SIZE_LIMIT, Comment, IssueText, text_in
from torchrepro.text import one_line, with_plain_newlines

JSON_LIMIT = 20 * SIZE_LIMIT  # most of it describes users and reactions
# Each comment of ours has this, and would otherwise confirm itself.
_OUR_OWN = "<summary>What was run, and what it showed</summary>"


class _Person(BaseModel):
    login: str = ""
    type: str = ""


class Post(BaseModel):
    body: str | None
    title: str | None = None
    author: _Person | None = Field(None, validation_alias=AliasChoices("user", "author"))
    created: datetime.datetime | None = Field(
        None, validation_alias=AliasChoices("created_at", "createdAt")
    )
    is_hidden: bool = Field(False, validation_alias="isMinimized")
    comments: "list[Post] | int" = 0  # the REST API gives only their number
    issue_url: str = ""  # of a comment
    address: str = Field("", validation_alias=AliasChoices("html_url", "url"))

    @property
    def text(self) -> str:
        body = with_plain_newlines(self.body or "").replace("\0", "")
        return f"# {one_line(self.title)}\n\n{body}" if self.title else body

    @property
    def login(self) -> str:
        return self.author.login if self.author else ""

    @property
    def counts(self) -> bool:
        is_a_bot = self.author is not None and self.author.type == "Bot"
        return not (is_a_bot or self.is_hidden or _OUR_OWN in self.text)


def thread_of(
    name: str, source: str, report: Post, others: Sequence[Post], unread: int = 0
) -> IssueText:
    comments = (
        Comment(each.text, bool(each.login) and each.login == report.login, number)
        for number, each in enumerate(others, 1)
        if each.counts and each.text != report.text
    )
    date = report.created.date() if report.created else None
    return IssueText(
        name, report.text, source, date, tuple(comments), unread, report.address or source
    )


def saved_thread(path: Path) -> IssueText:
    try:
        report = Post.model_validate_json(text_in(path, "saved issue", JSON_LIMIT))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"`{each}`: " for each in first["loc"][:1])
        raise UsageError(
            f"{path} is not one saved issue ({where}{one_line(first['msg'], 100)}). Save it with "
            "`gh issue view NUMBER --json title,body,author,createdAt,comments,url`."
        ) from None
    if len(report.text) > SIZE_LIMIT:
        raise UsageError(f"The body in {path} has over {SIZE_LIMIT} characters. Cut its logs.")
    if isinstance(report.comments, int):
        return thread_of(path.stem, str(path), report, (), report.comments)
    return thread_of(path.stem, str(path), report, report.comments)
