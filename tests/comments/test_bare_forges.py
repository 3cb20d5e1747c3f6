"""Forges that offer the comment endpoints and little else, and events with few keys."""

import pytest

from tests.comments.fakes import HEAD, NUMBER, FakeGitHub, Fault
from tests.comments.samples import case, verdicts

SLOWER = verdicts(case("add", "slower", 1.2))


def first_lines(forge):
    return [body.splitlines()[0] for body in forge.bodies]


@pytest.fixture
def bare(forge):
    forge.absent, forge.login = "/user|/graphql|/pulls|/issues/[0-9]+$", "some-robot"
    return forge


def test_a_token_that_cannot_ask_who_it_is_keeps_one_comment(bare, comment):
    assert "Commented" in comment().out
    assert "Updated" in comment(None, "--pr", NUMBER).out
    assert "Updated" in comment(SLOWER).out
    assert first_lines(bare) == ["### 1 slower"]


def test_nor_does_it_edit_a_copy(bare, comment):
    comment()
    ours = bare.comments[0]
    copy = bare.add(ours["body"])
    bare.comments.reverse()
    comment(SLOWER)
    assert (ours["body"][:12], copy["body"][:15]) == ("### 1 slower", "### 1 unchanged")
    ours["body"] = "withdrawn"
    assert "Commented" in comment(SLOWER).out
    assert copy["body"].startswith("### 1 unchanged")


@pytest.mark.parametrize("takes_effect", [True, False])
def test_nor_does_it_post_twice(bare, comment, takes_effect):
    bare.faults = [Fault("POST", 502, takes_effect=takes_effect)]
    assert comment().status == 0
    comment(SLOWER)
    assert first_lines(bare) == ["### 1 slower"]


def test_graphql_on_another_host_is_done_without(github, comment, setenv):
    with FakeGitHub().serving() as other:
        setenv({"GITHUB_GRAPHQL_URL": f"{other.url}/graphql"})
        comment()
        assert "Updated" in comment().out
    assert other.requests == []


@pytest.mark.parametrize("link", [None, "</elsewhere>", "<?page=2>", "<http://[>"])
def test_pages_are_counted_where_no_link_leads_on(forge, comment, link):
    for _ in range(230):
        forge.add("chatter")
    comment()
    page = forge.page
    forge.page = lambda *args: (*page(*args)[:2], {"Link": f'{link}; rel="next"'} if link else {})
    assert "Updated" in comment().out


def test_a_list_without_pages_is_read_once_more_at_most(forge, comment):
    for _ in range(130):
        forge.add("chatter")
    forge.page = lambda items, *_: (200, items, {})
    assert "Commented" in comment().out
    assert sum(method == "GET" and "page" in path for method, path, _ in forge.requests) == 2


@pytest.mark.parametrize(
    "event",
    [
        {"number": NUMBER},
        {"workflow_run": {"pull_requests": [{"number": NUMBER}]}},
        {
            "repository": {"id": 1},
            "workflow_run": {
                "head_sha": HEAD,
                "head_branch": "faster",
                "head_repository": {"id": 1, "owner": {"login": "acme"}},
                "pull_requests": [
                    {"number": 3, "base": {"repo": {"id": 2}}},
                    {"number": NUMBER, "base": {"repo": {"id": 1}}, "head": {"sha": HEAD}},
                ],
            },
        },
    ],
)
def test_the_event_alone_can_name_the_pull_request(github, comment, setenv, tmp_path, event):
    github.absent = "/pulls"
    setenv(github.environ(tmp_path, event))
    assert f"Commented on pull request #{NUMBER}" in comment().out


@pytest.mark.parametrize("run", [{"id": 5}, {"head_repository": {"full_name": "fork/kernels"}}])
def test_an_event_that_names_none_is_an_error(github, comment, setenv, tmp_path, run):
    setenv(github.environ(tmp_path, {"workflow_run": {**run, "pull_requests": []}}))
    outcome = comment()
    assert (outcome.status, "--pr" in outcome.err) == (2, True)
