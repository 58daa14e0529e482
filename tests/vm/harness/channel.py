"""Requests and replies as lines of JSON, which both QMP and the guest's agent speak."""

import itertools
import json
import socket
import time


class Channel:
    def __init__(self, peer: str):
        self._peer = peer
        self._socket, self.far_end = socket.socketpair()
        self._received = b""
        self._ids = itertools.count()

    def call(self, request: dict, timeout: float):
        """Skips what is not the reply: QMP's events, and late replies to calls that timed out."""
        deadline = time.monotonic() + timeout
        request_id = next(self._ids)
        try:
            self._socket.settimeout(timeout)
            self._socket.sendall(json.dumps(request | {"id": request_id}).encode() + b"\n")
            while (reply := self._receive(deadline)).get("id") != request_id:
                pass
        except TimeoutError:
            raise TimeoutError(f"{self._peer} did not answer in {timeout:.0f} s: {request}") from None
        except ConnectionError:
            raise ConnectionError("QEMU has exited") from None
        if "error" in reply:
            raise RuntimeError(f"{self._peer} refused {request}: {reply['error']['desc']}")
        return reply["return"]

    def close(self) -> None:
        self._socket.close()

    def _receive(self, deadline: float) -> dict:
        while b"\n" not in self._received:
            self._socket.settimeout(max(deadline - time.monotonic(), 0.001))
            data = self._socket.recv(1 << 16)
            if not data:
                raise ConnectionError
            self._received += data
        line, self._received = self._received.split(b"\n", 1)
        return json.loads(line)
