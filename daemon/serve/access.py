"""Who may use a route."""

import base64
import hmac
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from cueline.daemon.serve.messages import Route

_FOR_PROGRAMS = "Send 'Authorization: Bearer TOKEN', with the token in serve.token_file."
_FOR_PEOPLE = "Sign in with any name, and the token in serve.token_file as the password."


class Access:
    def __init__(self, token: str, host: str) -> None:
        """`host` is the address that the server listens on."""
        self._token = token.encode()
        self._exposed = not is_loopback(host)

    def check(self, route: Route, headers: dict[str, str]) -> None:
        needs_token = route.changes or (self._exposed and not route.public)
        origin, host = headers.get("origin"), headers.get("host", "")
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, "Pages of another origin may not use this server.")
        if origin is not None or route.page:  # A browser, perhaps on behalf of a page.
            # A page can have its own name point at this machine, and so pass for the same origin.
            needs_token = needs_token or not is_loopback(_without_port(host))
        if needs_token and not self.has_token(headers, route.page):
            if route.page:
                raise HTTPException(401, _FOR_PEOPLE, {"www-authenticate": 'Basic realm="cueline"'})
            wrong = "That token is not accepted. " * ("authorization" in headers)
            raise HTTPException(401, wrong + _FOR_PROGRAMS, {"www-authenticate": "Bearer"})

    def has_token(self, headers: dict[str, str], as_password_too: bool) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic" and as_password_too:
            with suppress(ValueError):
                return self.is_token(base64.b64decode(given).partition(b":")[2])
        return scheme.lower() == "bearer" and self.is_token(given.encode())

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self._token)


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
