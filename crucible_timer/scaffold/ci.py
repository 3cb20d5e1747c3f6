"""The CI files of each forge."""

import json
import re
from dataclasses import asdict, dataclass
from importlib import metadata

from crucible_timer.errors import CrucibleError
from crucible_timer.scaffold.rendering import render_template

GITLAB_JOBS = ".gitlab/crucible-timer.yml"
GITLAB_PIPELINE = ".gitlab-ci.yml"
GITLAB_INCLUDE = f"include:\n  - local: {GITLAB_JOBS}\n"
FILES = {
    "github": [f".github/workflows/crucible-{job}.yml" for job in ("check", "comment", "history")],
    "gitlab": [GITLAB_JOBS],
}
# By commit, since whoever controls an action can move its tags.
_ACTIONS = {
    "cache": ("27d5ce7f107fe9357f9df03efb73ab90386fccae", "v5.0.5"),
    "checkout": ("d23441a48e516b6c34aea4fa41551a30e30af803", "v6.1.0"),
    "deploy-pages": ("cd2ce8fcbc39b97be8ca5fce6e763baed58fa128", "v5.0.0"),
    "download-artifact": ("3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c", "v8.0.1"),
    "upload-artifact": ("bbbca2ddaa5d8feaa63e36b76fdaad77386f024f", "v7.0.0"),
    "upload-pages-artifact": ("fc324d3547104276b827a68afc52ff2a11cc49c9", "v5.0.0"),
}
_TOKEN_HINT = "put a token that can read it in the CI secret CRUCIBLE_TIMER_TOKEN"


@dataclass(frozen=True)
class CiValues:
    """What the CI templates are filled with. Paths are relative to the repository's root."""

    source: str  # what pip installs crucible-timer from; may be empty
    branch: str
    config: str
    results_dir: str
    html_dir: str
    env_dir: str = ".asv/env"  # kept between jobs
    pages: bool = False


def ci_files(forge: str, values: CiValues) -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    return {path: _render(f"{forge}/{path.rpartition('/')[2]}", values) for path in FILES[forge]}


def gitlab_pipeline(values: CiValues) -> str:
    """The .gitlab-ci.yml of a project that has none."""
    return _render("gitlab/gitlab-ci.yml", values)


def advice(forge: str, values: CiValues) -> list[str]:
    """What to know, and to do, before pushing new CI files."""
    lines = [
        "Read the top of each CI file before you push it: the jobs run contributors' code on your "
        "GPU runner.",
        _source_advice(values.source),
    ]
    if values.pages:
        lines.append(
            "The site holds your benchmarks' source and your commits' subjects, and Pages may be "
            "public even if the repository is private."
        )
    if forge == "gitlab":
        lines.append("Add the CI/CD variable GITLAB_TOKEN, masked but not protected.")
    return lines


def include_advice() -> str:
    return (
        f"Add this to {GITLAB_PIPELINE}:\n{GITLAB_INCLUDE}"
        "The jobs then join your pipelines, and start none of their own."
    )


def _source_advice(source: str) -> str:
    if not source:
        return (
            "Set CRUCIBLE_TIMER_SOURCE in the CI files to git+https://HOST/PATH@COMMIT, where "
            "they are to install crucible-timer from (--install-from fills it in)."
        )
    if source.startswith("git+http"):
        return f"The jobs install {source}. If that is private, {_TOKEN_HINT}."
    lacks = "no ssh key" if source.startswith("git+ssh") else "none of this machine's files"
    return (
        f"The comment job cannot install {source}: its runner has {lacks}. Set "
        f"CRUCIBLE_TIMER_SOURCE in the CI files to a git+https URL; if that is private, "
        f"{_TOKEN_HINT}."
    )


def _render(template: str, values: CiValues) -> str:
    return render_template(f"ci/{template}", action=_pinned, **asdict(values))


def _pinned(action: str) -> str:
    commit, version = _ACTIONS[action.partition("/")[0]]
    return f"actions/{action}@{commit} # {version}"


def pip_source(url: str | None) -> str:
    """A git URL as pip takes it. Without one, where this copy came from, if that was a host."""
    if url is None:
        return _own_source()
    # git's short form, user@host:path
    url = re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", url.removeprefix("git+"))
    if not re.fullmatch(r"(https?|ssh|file)://\S+", url):
        raise CrucibleError(
            "--install-from must be a git URL, such as https://HOST/OWNER/crucible-timer@COMMIT"
        )
    if _has_credentials(url):
        raise CrucibleError(
            "--install-from holds credentials, which would be committed; leave them out, and "
            f"{_TOKEN_HINT}"
        )
    return f"git+{url}"


def _own_source() -> str:
    try:
        record = metadata.distribution("crucible-timer").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return ""
    origin = json.loads(record or "{}")
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    usable = commit and url.startswith(("https://", "ssh://")) and not _has_credentials(url)
    return f"git+{url}@{commit}" if usable else ""


def _has_credentials(url: str) -> bool:
    return re.match(r"https?://[^/]*@|ssh://[^/]*:[^/]*@", url) is not None
