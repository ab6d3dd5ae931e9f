"""What every request must pass before it reaches a route."""

import re
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from otolith.server.access import Access
from otolith.server.limits import MOST_BODY_BYTES, MOST_JSON_DEPTH, MOST_QUERY_BYTES

# Every other path needs the token, so a new route is closed until it is named here.
_OPEN_PATHS = frozenset({"/", "/healthz", "/openapi.json"})
_CONSOLE_FILES = "/console/"
# Other sites may not frame, embed or sniff an answer, nor learn a token from a Referer.
_POLICY = b"default-src 'self'; media-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'"
_SAFETY_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]
_JSON_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.?)*+"?|[][{}]', re.DOTALL)


class Guard:
    """Routes never see the token in a query. `request.state.admitted` says if it was right."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] != "lifespan":
                self._admit(scope)
            if scope["type"] == "http":
                send = _with_safety_headers(send)
                receive = _repeating(await _small_body(Request(scope, receive)), receive)
                # Every body is JSON, though `curl -d` calls it a form.
                MutableHeaders(scope=scope)["content-type"] = "application/json"
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await answer(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, receive, send)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        if not self._access.is_own_site(headers.get("host", ""), headers.get("origin")):
            raise HTTPException(403, "foreign Host or Origin; see allowed_hosts in the settings")
        if len(scope["query_string"]) > MOST_QUERY_BYTES:
            raise HTTPException(414, f"a query may have at most {MOST_QUERY_BYTES} bytes")
        query = parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        # A token has no spaces, so these were its + signs, pasted into the address.
        offered = [value.replace(" ", "+") for key, value in query if key == "token"][:1]
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            offered.append(bearer.strip())
        scope["query_string"] = urlencode([pair for pair in query if pair[0] != "token"]).encode()
        admitted = scope.setdefault("state", {})["admitted"] = self._access.admits(offered)
        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(_CONSOLE_FILES)
        if not admitted and not is_open:
            advice = "send it as 'Authorization: Bearer TOKEN', or as ?token=TOKEN"
            raise HTTPException(
                401, f"this station needs its token: {advice}", {"WWW-Authenticate": "Bearer"}
            )


async def _small_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"a body may have at most {MOST_BODY_BYTES} bytes")
    if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise too_large
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            raise too_large
    depth = 0
    for part in _JSON_STRING_OR_BRACKET.findall(body):
        depth += (part in b"[{") - (part in b"]}")
        if depth > MOST_JSON_DEPTH:
            raise HTTPException(413, f"JSON may be nested at most {MOST_JSON_DEPTH} deep")
    return body


def _repeating(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def _with_safety_headers(send: Send) -> Send:
    async def send_safely(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
        await send(message)

    return send_safely
