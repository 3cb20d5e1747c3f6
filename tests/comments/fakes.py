"""GitHub and GitLab on loopback, with their documented paging, limits and permissions."""

import contextlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "tok_0123456789abcdef"
NUMBER = 7
BASE, HEAD = "a" * 40, "b" * 40


@dataclass
class Fault:
    """One answer in place of the real one. Status 0 drops the connection."""

    method: str
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "trouble"
    takes_effect: bool = False
    path: str = "comments|notes"


class FakeForge:
    prefix: str
    default_page: int
    max_chars: int

    def __init__(self):
        self.comments = []
        self.requests = []  # (method, path, headers)
        self.faults = []
        self.can_write = True
        self.link_root = None
        self.absent = None  # a pattern for the paths that this forge lacks
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @contextlib.contextmanager
    def serving(self):
        thread = threading.Thread(target=self._server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield self
        finally:
            self._server.shutdown()
            self._server.server_close()
            thread.join()

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add(self, body, ours=False, **extra):
        comment = {"id": 1000 + len(self.comments), "body": body, **self.author(ours), **extra}
        self.comments.append(comment)
        return comment

    def answer(self, method, target, headers, payload):
        self.requests.append((method, target, headers))
        fault = next(
            (f for f in self.faults if f.method == method and re.search(f.path, target)), None
        )
        if fault is None or fault.takes_effect:
            url = urlsplit(target)
            if not self.is_authorized(headers):
                result = 401, {"message": "Bad credentials"}, {}
            elif self.absent and re.search(self.absent, url.path):
                result = None
            else:
                path = url.path.removeprefix(self.prefix)
                result = self.route(method, path, dict(parse_qsl(url.query)), payload)
        if fault is not None:
            self.faults.remove(fault)
            return fault.status, {"message": fault.message}, fault.headers
        return result or (404, {"message": "Not Found"}, {})

    def page(self, items, path, query):
        size = min(int(query.get("per_page", self.default_page)), 100)
        number = int(query.get("page", 1))
        headers = {}
        if number * size < len(items):
            root = (self.link_root or self.url) + self.prefix
            headers["Link"] = (
                f'<{root}{path}?{urlencode({**query, "page": number + 1})}>; rel="next"'
            )
        return 200, items[(number - 1) * size : number * size], headers

    def write(self, payload, comment_id=None):
        if not self.can_write:
            return 403, {"message": "Resource not accessible by integration"}, {}
        if len(payload["body"]) > self.max_chars:
            return 422, {"message": "Body is too long"}, {}
        if comment_id is None:
            return 201, self.add(payload["body"], ours=True), {}
        # Like a maintainer's, this token could edit anyone's comment.
        comment = next(comment for comment in self.comments if comment["id"] == int(comment_id))
        comment["body"] = payload["body"]
        return 200, comment, {}


class FakeGitHub(FakeForge):
    prefix, default_page, max_chars = "/api/v3", 30, 65_536
    token_variable, url_variable, run_variable = "GITHUB_TOKEN", "GITHUB_API_URL", "GITHUB_RUN_ID"
    edit_method = "PATCH"

    def __init__(self):
        super().__init__()
        self.login = "github-actions[bot]"
        self.pulls = []

    def environ(self, folder, event=None):
        path = folder / "event.json"
        path.write_text(json.dumps(event or {"pull_request": {"number": NUMBER}}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.url + self.prefix,
            "GITHUB_GRAPHQL_URL": f"{self.url}/api/graphql",
            "GITHUB_REPOSITORY": "acme/kernels",
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_TOKEN": TOKEN,
        }

    def open_pull(self, number, sha=HEAD, owner="fork", repo_id=22):
        """Returns the event that follows this pull request's check."""
        head = {"label": f"{owner}:faster", "sha": sha, "repo": {"id": repo_id}}
        self.pulls.append({"number": number, "head": head})
        run = {"id": 500, "head_sha": sha, "head_branch": "faster", "pull_requests": []}
        source = {"id": repo_id, "owner": {"login": owner}}
        return {"workflow_run": {**run, "head_repository": source}}

    def author(self, ours):
        return {"user": {"login": self.login if ours else "stranger"}}

    def is_authorized(self, headers):
        return headers.get("Authorization") == f"Bearer {TOKEN}"

    def route(self, method, path, query, payload):
        repo = "/repos/acme/kernels"
        if path == "/user":
            if self.login.endswith("[bot]"):
                return 403, {"message": "Resource not accessible by integration"}, {}
            return 200, {"login": self.login}, {}
        if path == "/api/graphql":
            return 200, {"data": {"viewer": {"login": self.login}}}, {}
        if path == f"{repo}/pulls":
            pulls = [pull for pull in self.pulls if pull["head"]["label"] == query["head"]]
            return self.page(pulls, path, query)
        if path == f"{repo}/issues/{NUMBER}":
            return 200, {"pull_request": {}}, {}
        if path == f"{repo}/issues/3":
            return 200, {"title": "a plain issue"}, {}
        if path in (f"{repo}/issues/{NUMBER}/comments", f"{repo}/issues/3/comments"):
            return self.page(self.comments, path, query) if method == "GET" else self.write(payload)
        if method == "PATCH" and (found := re.fullmatch(rf"{repo}/issues/comments/(\d+)", path)):
            return self.write(payload, found[1])
        return None


class FakeGitLab(FakeForge):
    prefix, default_page, max_chars = "/api/v4", 20, 1_000_000
    token_variable, url_variable, run_variable = "GITLAB_TOKEN", "CI_API_V4_URL", "CI_PIPELINE_ID"
    edit_method = "PUT"

    def environ(self, folder):
        return {
            "CI_API_V4_URL": self.url + self.prefix,
            "CI_PROJECT_ID": "42",
            "CI_MERGE_REQUEST_IID": str(NUMBER),
            "CI_JOB_TOKEN": "cannot-write-notes",
            "GITLAB_TOKEN": TOKEN,
        }

    def author(self, ours):
        return {"author": {"id": 9 if ours else 1}}

    def is_authorized(self, headers):
        return headers.get("PRIVATE-TOKEN") == TOKEN

    def route(self, method, path, query, payload):
        notes = f"/projects/42/merge_requests/{NUMBER}/notes"
        if path == "/user":
            return 200, {"id": 9}, {}
        if path == notes and method == "GET":
            return self.page(self.comments[:: 1 if query.get("sort") == "asc" else -1], path, query)
        if path == notes:
            return self.write(payload)
        if method == "PUT" and (found := re.fullmatch(rf"{notes}/(\d+)", path)):
            return self.write(payload, found[1])
        return None


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        payload = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, document, headers = self.server.forge.answer(
            self.command, self.path, self.headers, payload
        )
        if status == 0:
            return
        data = json.dumps(document).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = serve

    def log_message(self, *args):
        pass
