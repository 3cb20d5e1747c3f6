"""A pull request's comments, on either forge, and keeping one of them up to date."""

import hashlib
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from crucible_timer.comments.api import Api, MayHaveArrivedError

_MARKER = re.compile(r"<!-- crucible-timer key=(\w+) run=(\d{1,30}) started=(\d{1,30}) -->")

Comment = Mapping[str, Any]


@dataclass(frozen=True)
class Thread:
    """A pull or merge request, and where its comments are in the API."""

    title: str  # such as "pull request #7"
    run_id: int  # of the CI run that measured, which a re-run keeps; 0 outside CI
    author: tuple[str, str, object]  # our comments have comment[first][second] == third, if known
    comments_path: str
    edit_method: str
    edit_path: str  # the comment's id follows
    list_query: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Marker:
    """A comment's hidden last line. Comments outlive releases, so its form must not change."""

    key: str
    run_id: int
    started_s: int

    def __str__(self) -> str:
        return f"<!-- crucible-timer key={self.key} run={self.run_id} started={self.started_s} -->"

    def is_newer_than(self, other: "Marker") -> bool:
        # The run decides first: a re-run of an old commit starts later, and a fork sets the time.
        if self.run_id and other.run_id and self.run_id != other.run_id:
            return self.run_id > other.run_id
        return self.started_s > other.started_s


def parse_run_id(value: object) -> int:
    return int(str(value)) if re.fullmatch(r"[0-9]{1,30}", str(value)) else 0


def keep_comment(api: Api, thread: Thread, body: str, key: str, started: datetime | None) -> str:
    """Create or update the comment with this key, and say which."""
    now_s = time.time()
    marker = Marker(
        key=hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()[:16],
        run_id=thread.run_id,
        started_s=int(max(0, min(started.timestamp(), now_s)) if started else now_s),
    )

    def edit(comment: Comment) -> None:
        signature = "" if _is_by_us(thread, comment) else f"{_signature(api, thread, comment)}\n"
        text = f"{body}\n{signature}{marker}"
        api.call(thread.edit_method, f"{thread.edit_path}/{int(comment['id'])}", {"body": text})

    candidates = _comments_with_key(api, thread, marker.key)
    for comment, earlier in candidates:
        if _is_by_us(thread, comment) or _signature(api, thread, comment) in comment["body"]:
            if earlier.is_newer_than(marker):
                return f"Left the comment on {thread.title} as it is: a newer run wrote it."
            edit(comment)
            return f"Updated the comment on {thread.title}."

    known = {comment["id"] for comment, _ in candidates}
    posted: Comment | None = None
    while posted is None:
        try:
            posted = api.call("POST", thread.comments_path, {"body": f"{body}\n{marker}"})
        except MayHaveArrivedError:  # look before posting again; the API bounds the retries
            listed = _comments_with_key(api, thread, marker.key)
            arrived = (one for one, its in listed if its == marker and one["id"] not in known)
            posted = next(arrived, None)
    if "id" in posted and not _is_by_us(thread, posted):
        edit(posted)
    return f"Commented on {thread.title}."


def _comments_with_key(api: Api, thread: Thread, key: str) -> list[tuple[Comment, Marker]]:
    return [
        (comment, marker)
        for comment in api.items(thread.comments_path, **thread.list_query)
        if not comment.get("system") and (marker := _marker_of(comment)) and marker.key == key
    ]


def _is_by_us(thread: Thread, comment: Comment) -> bool:
    person, attribute, ours = thread.author
    return ours is not None and (comment.get(person) or {}).get(attribute) == ours


def _signature(api: Api, thread: Thread, comment: Comment) -> str:
    """A hidden line that shows a comment to be ours, for a token that cannot learn whose it is.

    A copy of the comment has another id, and so does not pass.
    """
    proof = api.sign(f"crucible-timer {thread.comments_path} {comment['id']}")
    return f"<!-- signed {proof} -->"


def _marker_of(comment: Comment) -> Marker | None:
    body = (comment.get("body") or "").rstrip()
    found = _MARKER.fullmatch(body.rpartition("\n")[2])
    # All of a repository's workflows comment as one user, so the opening has to match as well.
    if found is None or not body.startswith("### "):
        return None
    return Marker(found[1], int(found[2]), int(found[3]))
