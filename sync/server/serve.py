"""Runs the centre under uvicorn."""

import os
import socket
import ssl
import sys
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from sync.errors import SyncError
from sync.server import alerts, app, reviewers
from sync.server.centre import Centre
from sync.transport import is_loopback

# No access log: the audit trail says who saw what.
OPTIONS: dict[str, Any] = {"access_log": False, "log_level": "warning", "server_header": False, "date_header": False}
OPTIONS |= {"timeout_keep_alive": 75, "timeout_graceful_shutdown": 5, "ws": "none"}


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise SyncError(
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    # Accepted sockets inherit this. Without it each answer waits 40 ms between its headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    database: str, host: str, port: int, workers: int, certificate: Path | None, key: Path | None, webhook: str | None
) -> None:
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise SyncError("--cert and --key must be a PEM certificate and its unencrypted key.") from error
    elif not is_loopback(host):
        raise SyncError("Off loopback the centre needs --cert and --key. `retriage server certificate` makes them.")
    if webhook:
        alerts.check_url(webhook)
    centre = Centre(database)
    if workers > 1 and centre.engine.dialect.name == "sqlite":
        raise SyncError(f"Several workers need PostgreSQL. Set {app.DATABASE}.")
    with listen(host, port) as listener:
        name = f"[{host}]" if ":" in host else host
        print(f"The centre is at http{'s' * bool(certificate)}://{name}:{listener.getsockname()[1]}", flush=True)
        if not reviewers.exist(centre):
            print("Nobody can log in yet. Run `retriage server add-reviewer NAME`.", file=sys.stderr)
        options: dict[str, Any] = OPTIONS | {"ssl_certfile": certificate, "ssl_keyfile": key}
        if workers == 1:
            uvicorn.Server(uvicorn.Config(app.create_app(centre, webhook), **options)).run([listener])
            return
        centre.close()
        os.environ.update({app.DATABASE: database, app.WEBHOOK: webhook or ""})
        options |= {"factory": True, "workers": workers, "timeout_worker_healthcheck": 60}
        Multiprocess(uvicorn.Config(f"{app.__name__}:from_environment", **options), sockets=[listener]).run()
