"""HTTPS to the enrolled centre and to nothing else: no proxy from the environment, and no redirect."""

import ipaddress
import secrets
import ssl
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel

from sync.envelopes import MAX_PACKED, Application, Batch, Progress, Reply, Welcome, pack, unpack
from sync.errors import AccessError, LinkDownError, RefusedError, SyncError

_Model = TypeVar("_Model", bound=BaseModel)
TIMEOUT = httpx.Timeout(90, connect=20)
IMPOSTOR = "Something other than the centre answered, perhaps a network's log-in page. Nothing is lost."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(typed: str) -> str:
    typed = typed.strip()
    try:
        url = httpx.URL(typed if "://" in typed else f"https://{typed}")
        url.raw_host.decode().encode("idna")  # as the socket will, with an error that httpx lets through
    except (httpx.InvalidURL, UnicodeError) as error:
        raise SyncError(f"{typed} is not a web address: {error}.") from error
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or (url.port or 0) > 65535:
        raise SyncError("The centre's address should look like https://centre.example.org:8443.")
    if url.scheme == "http" and not is_loopback(url.host):
        raise SyncError("A centre on another machine must be reached over https://.")
    return str(url).rstrip("/")


class Transport:
    def __init__(self, url: str, token: str, ca: str | None = None, timeout: httpx.Timeout = TIMEOUT) -> None:
        try:
            trust = (
                ssl.create_default_context(cadata=None if ca is None else ca + "\n")  # "" would trust the system's
                if url.startswith("https")
                else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
        except (ssl.SSLError, TypeError, ValueError) as error:
            raise SyncError("The CA file is not a PEM certificate.") from error
        self._http = httpx.Client(base_url=f"{checked_url(url)}/v1", verify=trust, trust_env=False, timeout=timeout)
        self._http.headers.clear()  # every byte is paid for
        self._http.headers["authorization"] = f"Bearer {token}"

    def close(self) -> None:
        self._http.close()

    def enrol(self, application: Application) -> Welcome:
        return _parse(Welcome, self._call("POST", "/enrol", content=application.model_dump_json()))

    def exchange(self, batch: Batch) -> Reply:
        return _reply(self._call("POST", "/sync", content=pack(batch)), batch.nonce)

    def ping(self) -> Reply:
        nonce = secrets.token_hex(8)
        return _reply(self._call("GET", "/ping", params={"nonce": nonce}), nonce)

    def upload(self, capture: str, digest: str, start: int, data: bytes) -> int:
        answer = self._call("PUT", f"/images/{capture}/{digest}", params={"start": start}, content=data)
        return _parse(Progress, answer).held

    def download(self, digest: str, start: int) -> bytes:
        """As much of a bundle as arrived before the answer ended or was cut."""
        return self._call("GET", f"/bundles/{digest}", partial=True, params={"start": start})

    def _call(self, method: str, path: str, partial: bool = False, **options: Any) -> bytes:
        body, genuine = bytearray(), False
        try:
            with self._http.stream(method, path, **options) as response:
                genuine = "x-retriage" in response.headers
                # httpx times each read and never the whole, so a stranger's endless page is not waited for.
                for part in response.iter_raw() if genuine else ():
                    body += part
                    if len(body) > MAX_PACKED:
                        raise LinkDownError(IMPOSTOR)
        except httpx.HTTPError as error:
            if not (partial and genuine and body):
                raise _explain(error) from error
        status = response.status_code
        if genuine and status == 200:
            return bytes(body)
        if genuine and status == 401:
            raise AccessError(" ".join(body[:200].decode("ascii", "replace").split()))
        if status == 413 or (genuine and status in (400, 404, 422, 500)):
            raise RefusedError(f"The centre refused a request (HTTP {status}).")
        raise LinkDownError(f"The centre is not answering (HTTP {status})." if status >= 500 else IMPOSTOR)


def _reply(packed: bytes, nonce: str) -> Reply:
    try:
        reply = Reply.model_validate_json(unpack(packed))
    except ValueError as error:
        raise LinkDownError("The centre's answer could not be read. This station may need an update.") from error
    if reply.nonce != nonce:
        raise LinkDownError(IMPOSTOR)
    return reply


def _parse(model: type[_Model], body: bytes) -> _Model:
    try:
        return model.model_validate_json(body)
    except ValueError as error:
        raise LinkDownError(IMPOSTOR) from error


def _explain(error: httpx.HTTPError) -> SyncError:
    text = str(error)
    if "not yet valid" in text or "has expired" in text:
        return SyncError(
            "By this station's clock, the centre's certificate is not in date. Check the date, then ask the centre."
        )
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return LinkDownError(
            "The certificate is not the centre's. Log in to this network, or enrol with the centre's --ca file."
        )
    return LinkDownError(f"The centre cannot be reached: {text.rstrip('.') or type(error).__name__}.")
