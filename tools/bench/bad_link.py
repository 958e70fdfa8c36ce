"""A proxy on loopback that counts and keeps what passes, and cuts some connections."""

import random
import re
import select
import socket
import socketserver
import threading
import zlib
from contextlib import suppress

from sync.envelopes import DICTIONARY


class BadLink(socketserver.ThreadingTCPServer):
    """Cuts a share of connections at a random byte of the request, or after the centre has acted on it."""

    daemon_threads = True

    def __init__(self, port: int | None, cuts: float = 0.0, seed: int = 0) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.cuts, self.target = cuts, port
        """The centre's port, or None while it has none."""
        self.up, self.down = bytearray(), bytearray()
        self.connections = self.cut = 0
        self._random = random.Random(seed)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()

    def overheard(self) -> bytes:
        """All that the device sent, followed by what its compressed bodies hold, even those that were cut short."""
        stream = bytes(self.up)
        parts = [stream]
        for request in re.finditer(rb"(?i)content-length: (\d+)\r\n(?:[^\r]+\r\n)*\r\n(?=\x78\xbb)", stream):
            inflater = zlib.decompressobj(zdict=DICTIONARY)
            with suppress(zlib.error):  # a cut body runs into the next request
                for at in range(request.end(), request.end() + int(request[1]), 16):
                    parts.append(inflater.decompress(stream[at : at + 16]))
        return b"".join(parts)

    def finish_request(self, request: socket.socket, _: object) -> None:  # type: ignore[override]
        self.connections += 1
        if (port := self.target) is None:
            return
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as centre:
            first, allowance = request.recv(65536), {}
            if self._random.random() < self.cuts:
                self.cut += 1
                length = re.search(rb"(?i)content-length: (\d+)", first)
                sizes = {request: int(length[1]) if length else len(first), centre: 100}
                side = self._random.choice([request, centre])
                allowance[side] = self._random.randrange(sizes[side] or 1)
            if self.cuts:  # one request a connection, or a kept-alive connection would dodge the cuts
                first = first.replace(b"\r\n", b"\r\nconnection: close\r\n", 1)
            source, data = request, first
            while data:
                left = allowance.get(source, len(data) + 1)
                (self.up if source is request else self.down).extend(data[:left])
                (centre if source is request else request).sendall(data[:left])
                if left <= len(data):
                    return
                if source in allowance:
                    allowance[source] -= len(data)
                source = select.select([request, centre], [], [])[0][0]
                data = source.recv(65536)
