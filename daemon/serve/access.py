"""Who may use a route."""

import hmac

from starlette.exceptions import HTTPException

from cueline.daemon.serve.messages import Route


class Access:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    def check(self, route: Route, headers: dict[str, str]) -> None:
        if route.changes:
            self._require_token(headers)

    def _require_token(self, headers: dict[str, str]) -> None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.encode(), self._token):
            advice = "Send 'Authorization: Bearer TOKEN', with the token in serve.token_file."
            raise HTTPException(401, advice, {"www-authenticate": "Bearer"})
