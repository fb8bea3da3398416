"""Authentication, and protection against cross-origin requests."""

import base64
import hmac
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from cueline.daemon.serve.http.messages import RefusalError, Route

_BEARER_HINT = "Send 'Authorization: Bearer TOKEN', with the token in serve.token_file."
_BASIC_HINT = "Sign in with any name, and the token in serve.token_file as the password."


class Access:
    def __init__(self, token: str, host: str) -> None:
        """`host` is the address that the server listens on."""
        self._token = token.encode()
        self._exposed = not is_loopback(host)

    def check(self, route: Route, headers: Mapping[str, str]) -> None:
        origin, host = headers.get("origin"), headers.get("host", "")
        if origin is not None and origin.partition("://")[2] != host:
            raise RefusalError(403, "Pages of another origin may not use this server.")
        # With DNS rebinding, a foreign page reaches loopback, but its Host header gives it away.
        is_local = not self._exposed and (not host or names_loopback(host))
        needs_token = route.writes or not (is_local or route.public)
        if needs_token and not self.has_token(headers, route.page):
            if route.page:
                raise RefusalError(401, _BASIC_HINT, {"www-authenticate": 'Basic realm="cueline"'})
            wrong = "That token is not accepted. " * ("authorization" in headers)
            raise RefusalError(401, wrong + _BEARER_HINT, {"www-authenticate": "Bearer"})

    def has_token(self, headers: Mapping[str, str], allow_basic: bool) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic" and allow_basic:
            with suppress(ValueError):
                return self.is_token(base64.b64decode(given).partition(b":")[2])
        return scheme.lower() == "bearer" and self.is_token(given.encode(errors="replace"))

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self._token)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
