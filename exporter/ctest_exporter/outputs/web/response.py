from http import HTTPStatus

from msgspec import Struct


class Response(Struct, frozen=True):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: dict[str, str] = {}


def plain(status: HTTPStatus, text: str = "", headers: dict[str, str] | None = None) -> Response:
    body = f"{text or status.phrase}\n".encode(errors="backslashreplace")
    return Response(status, body, headers=headers or {})


BUSY = plain(HTTPStatus.SERVICE_UNAVAILABLE, "Busy: try again in a moment", {"Retry-After": "1"})
