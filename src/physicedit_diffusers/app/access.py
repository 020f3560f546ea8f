"""Who may use the server."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBasic, HTTPBasicCredentials

Credentials = Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]


@dataclass(frozen=True)
class Password:
    """One for the whole team, with any user name. Browsers ask for it by themselves."""

    secret: str

    def accepts(self, user: str, password: str) -> bool:
        return secrets.compare_digest(password.encode(), self.secret.encode())

    async def require(self, given: Credentials) -> None:
        if not (given and self.accepts(given.username, given.password)):
            challenge = {"WWW-Authenticate": 'Basic realm="PhysicEdit"'}
            raise HTTPException(401, "This server needs its password, with any user name.", challenge)


def check_address(host: str, port: int | None, password: str | None) -> None:
    """Before the model is loaded, which takes minutes."""
    if not password and not _is_loopback(host):
        raise ValueError(f"Other machines can reach {host}, so it needs a password: set PHYSICEDIT_PASSWORD.")
    if password and not (password.isascii() and password.isprintable()):
        raise ValueError("The password must be of printable ASCII characters, which all browsers send alike.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host.strip("[]"), port or 0), family=family).close()
    except OSError as error:
        raise ValueError(f"The server cannot listen there. Check --host and --port: {error.strerror}") from error


async def refuse_other_sites(request: Request) -> None:
    """A browser would send its stored password along with a request that another site's page makes."""
    origin, host = request.headers.get("origin"), request.headers.get("host")
    if origin and urlsplit(origin).netloc != host and request.headers.get("sec-fetch-site") != "same-origin":
        raise HTTPException(403, "This server takes no requests from other sites' pages.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
