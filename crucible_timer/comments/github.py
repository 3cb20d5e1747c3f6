"""GitHub and GitHub Enterprise, as the environment of an Actions job describes them."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

from crucible_timer.comments.api import Api, RefusedError
from crucible_timer.comments.thread import Thread, parse_run_id
from crucible_timer.comments.tokens import GITHUB_TOKEN, read_token
from crucible_timer.errors import CrucibleError
from crucible_timer.files import read_json

_ACTIONS_LOGIN = "github-actions[bot]"
_HINTS = {
    401: f"{GITHUB_TOKEN} is wrong or has expired; set a valid one",
    403: (
        "The token may not write here: give the job `permissions: pull-requests: write`. On a "
        "fork's pull request the token is always read-only, so post from a workflow_run job, "
        "such as the one that `crucible-timer init --ci github` writes"
    ),
    404: (
        "There is no such pull request, or the token cannot see it; check the number (--pr) "
        "and GITHUB_REPOSITORY"
    ),
    422: "GitHub did not accept the comment; --dry-run prints it",
}


def connect() -> Api:
    token = read_token(GITHUB_TOKEN, "give the step `env: GITHUB_TOKEN: ${{ github.token }}`")
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    return Api(url, token, headers, _HINTS)


def find_thread(api: Api, number: int | None) -> Thread | None:
    """The pull request to comment on, or None if the measured commit heads no open one."""
    repository = os.environ.get("GITHUB_REPOSITORY", "")
    if not re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", repository):
        raise CrucibleError("GITHUB_REPOSITORY must be set to OWNER/NAME")
    repo, event = f"repos/{repository}", _read_event()
    measuring_run = event.get("workflow_run")
    if number is not None:
        _refuse_issue(api, repo, number)
    elif measuring_run is None:
        number = _number_in(event)
    elif (number := _number_of_run(api, repo, event)) is None:
        return None
    return Thread(
        title=f"pull request #{number}",
        run_id=parse_run_id(
            measuring_run.get("id") if measuring_run else os.environ.get("GITHUB_RUN_ID")
        ),
        author=("user", "login", _own_login(api)),
        comments_path=f"{repo}/issues/{number}/comments",
        edit_method="PATCH",
        edit_path=f"{repo}/issues/comments",
    )


def add_to_step_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(f"{markdown}\n")


def _read_event() -> dict[str, Any]:
    path = os.environ.get("GITHUB_EVENT_PATH")
    event = read_json(Path(path)) if path else None
    return event if isinstance(event, dict) else {}


def _number_in(event: dict[str, Any]) -> int:
    # A comment on a pull request is an event of the issue that the pull request also is.
    issue = event.get("issue", {})
    pull = issue if "pull_request" in issue else event.get("pull_request", {})
    if (number := pull.get("number", event.get("number"))) is None:
        raise CrucibleError("no pull request started this job; name one with --pr NUMBER")
    return int(number)


def _number_of_run(api: Api, repo: str, event: dict[str, Any]) -> int | None:
    """The pull request of a `workflow_run` event.

    It comes from the event alone, as a number in the fork's file could aim the comment anywhere.
    """
    run = event["workflow_run"]
    if run.get("head_repository", {}) is None:  # the fork has been deleted
        return None
    numbers = _numbers_in_run(event)
    # The event's list is empty for a fork, and does not know of later commits.
    try:
        numbers = _open_pulls_of(api, repo, run)
    except (RefusedError, KeyError) as error:
        if not numbers:
            cause = f". Looking for it failed: {error}" if isinstance(error, RefusedError) else ""
            raise CrucibleError(
                f"this job's event names no pull request; name one with --pr NUMBER{cause}"
            ) from error
    if len(numbers) > 1:
        raise CrucibleError(
            f"pull requests {numbers} share the measured branch; name one with --pr NUMBER"
        )
    return numbers[0] if numbers else None


def _numbers_in_run(event: dict[str, Any]) -> list[int]:
    """The pull requests that the event lists, less those into other repositories."""
    ours = event.get("repository", {}).get("id")
    return [
        int(pull["number"])
        for pull in event["workflow_run"].get("pull_requests") or ()
        if ours is None or pull.get("base", {}).get("repo", {}).get("id", ours) == ours
    ]


def _open_pulls_of(api: Api, repo: str, run: dict[str, Any]) -> list[int]:
    source = run["head_repository"]
    head = f"{source['owner']['login']}:{run['head_branch']}"
    return [
        int(pull["number"])
        for pull in api.items(f"{repo}/pulls", state="open", head=head)
        if pull["head"]["sha"] == run["head_sha"]
        and (pull["head"]["repo"] or {}).get("id") == source["id"]
    ]


def _refuse_issue(api: Api, repo: str, number: int) -> None:
    """Raise if the number is an issue's, which would take the comment without complaint."""
    issue = api.ask("GET", f"{repo}/issues/{number}")  # if refused, listing will name the cause
    if issue and "pull_request" not in issue:
        raise CrucibleError(f"#{number} is an issue, not a pull request; check --pr")


def _own_login(api: Api) -> str:
    if login := api.ask("GET", "user").get("login"):
        return str(login)
    # An app's token, as the job's own is, may ask who it is only through GraphQL.
    if url := os.environ.get("GITHUB_GRAPHQL_URL"):
        answer = api.ask("POST", url, {"query": "{viewer{login}}"})
        with contextlib.suppress(KeyError, TypeError):
            return f"{answer['data']['viewer']['login'].removesuffix('[bot]')}[bot]"
    return _ACTIONS_LOGIN
