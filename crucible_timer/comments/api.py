"""A forge's REST API: one host, bounded retries, and errors that say what to do."""

import hmac
import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from crucible_timer.comments.markdown import code
from crucible_timer.comments.tokens import hide_tokens
from crucible_timer.errors import CrucibleError

MAX_RETRIES = 5  # in one command, as is the next
MAX_WAIT_S = 300.0
_DEFAULT_RATE_WAIT_S = 60.0
_TIMEOUT_S = 30.0
_MAX_REDIRECTS = 3
_MAX_PAGES = 200
_PAGE_SIZE = 100


class RefusedError(CrucibleError):
    """The request will not be carried out, however often it is repeated."""


class MayHaveArrivedError(Exception):
    """A POST failed in a way that leaves open whether it took effect. The wait is over."""


class Api:
    """A client for one forge. `hints` says, for an HTTP status, what the user should do."""

    def __init__(
        self, url: str, token: str, headers: Mapping[str, str], hints: Mapping[int, str]
    ) -> None:
        self._root = _parse_url(url.rstrip("/") + "/")
        self._headers = {"User-Agent": "crucible-timer", **headers}
        self._token, self._hints = token, hints
        self._client = httpx.Client(timeout=_TIMEOUT_S)
        self._retries = 0
        self._waited_s = 0.0

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, payload: Any = None) -> dict[str, Any]:
        return self._json(self._request(method, self._root.join(path), payload), dict)

    def ask(self, method: str, path: str, payload: Any = None) -> dict[str, Any]:
        """Make a read that the command can do without. It gives nothing where it is refused."""
        while True:
            try:
                return self.call(method, path, payload)
            except MayHaveArrivedError:
                continue
            except RefusedError:
                return {}

    def sign(self, text: str) -> str:
        """An HMAC of the text, with the token as its key."""
        return hmac.new(self._token.encode(), text.encode(), "sha256").hexdigest()[:32]

    def items(self, path: str, **query: str) -> Iterator[dict[str, Any]]:
        """Every item of a paged list."""
        url = self._root.join(path).copy_merge_params({"per_page": _PAGE_SIZE, **query})
        previous, asked = None, set()
        for number in range(1, _MAX_PAGES + 1):
            response = self._request("GET", url, None)
            if (page := self._json(response, list)) == previous:
                return
            yield from page
            previous, linked = page, url.copy_merge_params(_next_query(response))
            asked.add(url)
            if linked not in asked:
                url = linked
            elif len(page) >= _PAGE_SIZE or response.headers.get("x-next-page"):
                url = url.copy_set_param("page", number + 1)
            else:
                return
        raise CrucibleError(f"{self._root.host} lists over {_MAX_PAGES} pages for {path}; gave up")

    def _request(self, method: str, url: httpx.URL, payload: Any) -> httpx.Response:
        while True:
            try:
                response = self._send(method, url, payload)
            except httpx.RequestError as error:
                self._wait(2.0**self._retries, f"cannot be reached: {_quoted(str(error))}")
            else:
                if response.is_success:
                    return response
                answer = f"answered {response.status_code} {_quoted(_message(response))}".strip()
                if _is_rate_limit(response):  # refused outright, so even a POST can be repeated
                    self._wait(_rate_limit_wait_s(response.headers), f"limits the rate: {answer}")
                    continue
                if not response.is_server_error:
                    hint = self._hints.get(response.status_code, "Check the API's address")
                    raise RefusedError(f"{url.host} {answer}. {hint}")
                self._wait(2.0**self._retries, answer)
            if method == "POST":
                raise MayHaveArrivedError

    def _send(self, method: str, url: httpx.URL, payload: Any) -> httpx.Response:
        """Send a request, and follow its redirects within the host.

        httpx would carry GitLab's token header to another host.
        """
        for _ in range(_MAX_REDIRECTS + 1):
            if (url.scheme, url.netloc) != (self._root.scheme, self._root.netloc):
                raise RefusedError(
                    f"{self._root.host} points to {_quoted(f'{url.scheme}://{url.netloc.decode()}')}"
                    ", where the token is not sent. If the forge has moved, change the API's "
                    "address in the environment"
                )
            response = self._client.request(method, url, json=payload, headers=self._headers)
            if response.next_request is None:
                break
            url = response.next_request.url
        return response

    def _wait(self, seconds: float, cause: str) -> None:
        self._retries += 1
        self._waited_s += seconds
        if self._retries > MAX_RETRIES or self._waited_s > MAX_WAIT_S:
            raise CrucibleError(
                f"{self._root.host} {cause}. Gave up, as the limit is {MAX_RETRIES} retries or "
                f"{MAX_WAIT_S:.0f} s of waiting; run this job again later"
            )
        time.sleep(seconds)

    def _json(self, response: httpx.Response, kind: type) -> Any:
        try:
            document = response.json()
        except ValueError:
            document = None
        if not isinstance(document, kind):
            raise RefusedError(
                f"{self._root.host} did not answer as a forge's API does; check the API's address"
            )
        return document


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise CrucibleError(f"the API's address, {_quoted(text)}, must be an https:// URL")
    return url


def _next_query(response: httpx.Response) -> httpx.QueryParams:
    """The query of the next page's link. Behind a proxy, the link's host is often wrong."""
    link = response.links.get("next", {}).get("url", "")
    return httpx.QueryParams(link.partition("?")[2])


def _quoted(text: str) -> str:
    return code(hide_tokens(text))


def _message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase


def _is_rate_limit(response: httpx.Response) -> bool:
    if response.status_code != 403:
        return response.status_code == 429
    return (
        "retry-after" in response.headers
        or response.headers.get("x-ratelimit-remaining") == "0"
        or "rate limit" in _message(response).lower()
    )


def _rate_limit_wait_s(headers: httpx.Headers) -> float:
    if (after := headers.get("retry-after", "")).isdecimal():
        return float(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 0.0) + 1.0
    return _DEFAULT_RATE_WAIT_S
