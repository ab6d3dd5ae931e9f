from fastapi import APIRouter

from otolith.server.served import Served


def routes(served: Served) -> APIRouter:
    return APIRouter()
