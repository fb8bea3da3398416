"""Who may use a route."""

import hmac
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from cueline.daemon.serve.messages import Route


class Access:
    def __init__(self, token: str, host: str) -> None:
        """`host` is the address that the server listens on."""
        self._token = token.encode()
        self._exposed = not is_loopback(host)

    def check(self, route: Route, headers: dict[str, str]) -> None:
        needs_token = route.changes or (self._exposed and not route.public)
        if (origin := headers.get("origin")) is not None:  # A browser, on behalf of a page.
            host = headers.get("host", "")
            if origin.partition("://")[2] != host:
                raise HTTPException(403, "Pages of another origin may not use this server.")
            # A page can have its own name point at this machine, and so pass for the same origin.
            needs_token = needs_token or not is_loopback(_without_port(host))
        if needs_token:
            self._require_token(headers)

    def _require_token(self, headers: dict[str, str]) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            advice = "Send 'Authorization: Bearer TOKEN', with the token in serve.token_file."
            raise HTTPException(401, advice, {"www-authenticate": "Bearer"})


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _without_port(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
