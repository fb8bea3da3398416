"""Posting JSON to another service."""

import urllib.error
import urllib.request
from http.client import HTTPException
from importlib.metadata import version

_TIMEOUT_SECONDS = 5


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow a redirect with a GET, and the event would count as delivered."""

    def redirect_request(self, *_: object) -> None:
        return None


def post(url: str, body: bytes) -> str | None:
    """Return None, or the cause of failure without any part of the URL, which may be a secret."""
    # Discord answers 403 to urllib's own user agent.
    headers = {"Content-Type": "application/json", "User-Agent": f"cueline/{version('cueline')}"}
    request = urllib.request.Request(url, body, headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, None, _TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        return f"it answered {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        return getattr(cause, "strerror", None) or type(cause).__name__
    return None
