"""Finding the forge from the environment, and putting the comment there."""

import contextlib
import os
from datetime import datetime

from crucible_timer.comments import github, gitlab
from crucible_timer.comments.thread import keep_comment
from crucible_timer.errors import CrucibleError


def post(body: str, *, key: str, started: datetime | None, number: int | None) -> str:
    """Post or update the comment, and say what was done."""
    on_gitlab = os.environ.get("CI_API_V4_URL") and not os.environ.get("GITHUB_ACTIONS")
    if not on_gitlab and not os.environ.get("GITHUB_REPOSITORY"):
        raise CrucibleError(
            "this is neither a GitHub nor a GitLab job. Set GITHUB_REPOSITORY, or CI_API_V4_URL "
            "and CI_PROJECT_ID; or print the comment with --dry-run"
        )
    forge = gitlab if on_gitlab else github
    with contextlib.closing(forge.connect()) as api:
        thread = forge.find_thread(api, number)
        if thread is None:
            return "Posted nothing: the pull request is closed or has newer commits."
        return keep_comment(api, thread, body, key, started)
