"""The forges' tokens: read from the environment, and kept out of all output."""

import os

from crucible_timer.errors import CrucibleError

GITHUB_TOKEN = "GITHUB_TOKEN"
GITLAB_TOKEN = "GITLAB_TOKEN"
_SHORTEST_SECRET = 8  # hiding less would mangle ordinary words


def read_token(variable: str, how_to_set: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not token:
        raise CrucibleError(
            f"{variable} is not set; {how_to_set}. --dry-run prints the comment without a token"
        )
    if not (token.isascii() and token.isprintable()):
        raise CrucibleError(f"{variable} holds characters that no token has; set it again")
    return token


def hide_tokens(text: str) -> str:
    for variable in (GITHUB_TOKEN, GITLAB_TOKEN):
        token = os.environ.get(variable, "").strip()
        if len(token) >= _SHORTEST_SECRET:
            text = text.replace(token, "***")
    return text
