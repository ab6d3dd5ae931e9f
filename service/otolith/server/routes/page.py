"""The console's files. They hold nothing of the station's, and so need no token."""

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse, HTMLResponse

from otolith.console import STATIC

# Stated here, since Windows takes types from a registry that often has the wrong one for scripts.
_MEDIA_TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}


def routes() -> APIRouter:
    router = APIRouter()
    files = {
        path.relative_to(STATIC).as_posix(): path
        for path in STATIC.rglob("*")
        if path.suffix in _MEDIA_TYPES
    }

    @router.get("/", response_class=HTMLResponse)
    async def front_page() -> FileResponse:
        return FileResponse(STATIC / "index.html", media_type="text/html")

    @router.get("/console/{name:path}", include_in_schema=False)
    async def console_file(name: str) -> FileResponse:
        if name not in files:
            raise HTTPException(404, "the console has no such file")
        return FileResponse(files[name], media_type=_MEDIA_TYPES[files[name].suffix])

    return router
