"""GitLab, hosted or self-managed, as the environment of a pipeline's job describes it."""

import os
from urllib.parse import quote

from crucible_timer.comments.api import Api
from crucible_timer.comments.thread import Thread, parse_run_id
from crucible_timer.comments.tokens import GITLAB_TOKEN, read_token
from crucible_timer.errors import CrucibleError

_GOOD_TOKEN = "an access token with the api scope and at least the Reporter role"
_HINTS = {
    401: f"{GITLAB_TOKEN} is wrong or has expired; set it to {_GOOD_TOKEN}",
    403: f"The token may not write notes; set {GITLAB_TOKEN} to {_GOOD_TOKEN}",
    404: (
        "There is no such merge request, or the token cannot see it; check the number (--pr) "
        "and CI_PROJECT_ID"
    ),
    400: "GitLab did not accept the note; --dry-run prints it",
}


def connect() -> Api:
    token = read_token(
        GITLAB_TOKEN,
        f"CI_JOB_TOKEN cannot write notes, so add a masked CI/CD variable with {_GOOD_TOKEN}. "
        'If you have, clear its "Protect variable": an unprotected branch and its merge request '
        "get no protected variable",
    )
    return Api(os.environ["CI_API_V4_URL"], token, {"PRIVATE-TOKEN": token}, _HINTS)


def find_thread(api: Api, number: int | None) -> Thread:
    # A fork's pipeline runs in the fork, while its merge request belongs to the parent.
    project = os.environ.get("CI_MERGE_REQUEST_PROJECT_ID") or os.environ.get("CI_PROJECT_ID")
    if not project:
        raise CrucibleError("CI_PROJECT_ID must be set to the project's number or path")
    iid = str(number or os.environ.get("CI_MERGE_REQUEST_IID", ""))
    if not iid.isdecimal():
        raise CrucibleError("this is no merge request pipeline; name one with --pr NUMBER")
    notes = f"projects/{quote(project, safe='%')}/merge_requests/{iid}/notes"
    return Thread(
        title=f"merge request !{iid}",
        run_id=parse_run_id(os.environ.get("CI_PIPELINE_ID")),
        author=("author", "id", api.ask("GET", "user").get("id")),
        comments_path=notes,
        edit_method="PUT",
        edit_path=notes,
        list_query={"sort": "asc"},
    )
