"""A real etcd and API server on the scenario's gateway address, read with the real kubectl."""

import base64
import json
import os
import subprocess
from typing import Any

from .network import GATEWAY
from .paths import CHECKOUT, SCRATCH
from .waiting import wait_until

NODE_NAME = "i-0123456789abcdef0"
DIRECTORY = SCRATCH / "cluster"


class Cluster:
    """Nothing here is stopped at the end: it all goes with the scenario's namespaces."""

    def __init__(self) -> None:
        self._environment = os.environ | {"PATH": f"{os.environ['KUBERNETES_BIN']}:{os.environ['PATH']}"}
        assert self._start("keys").wait() == 0
        self._start("etcd")
        self.start_api_server()

    @property
    def certificate_authority(self) -> str:
        return base64.b64encode((DIRECTORY / "ca.crt").read_bytes()).decode()

    def start_api_server(self) -> None:
        self._api_server = self._start("api-server")
        wait_until(lambda: self._kubectl("get", "--raw", "/readyz").returncode == 0, "the API server")

    def stop_api_server(self) -> None:
        self._api_server.kill()
        self._api_server.wait()

    def kubectl(self, *arguments: str) -> str:
        result = self._kubectl(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def node(self) -> dict[str, Any] | None:
        """With the record of who set each field."""
        found = self.kubectl("get", "node", NODE_NAME, "--ignore-not-found", "--show-managed-fields", "-o", "json")
        return json.loads(found) if found else None

    def wait_for_node(self) -> dict[str, Any]:
        wait_until(self.node, "kubelet to register the Node")
        node = self.node()
        assert node
        return node

    def delete_node(self) -> None:
        self.kubectl("delete", "node", NODE_NAME)

    def requests(self, client: str) -> list[dict[str, Any]]:
        """The audit log's entries for one of the node's programs."""
        entries = map(json.loads, (DIRECTORY / "audit.log").read_text().splitlines())
        return [entry for entry in entries if entry.get("userAgent", "").startswith(f"{client}/")]

    def _start(self, part: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen([CHECKOUT / "tests/cluster", part, DIRECTORY, GATEWAY], env=self._environment)

    def _kubectl(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["kubectl", f"--kubeconfig={DIRECTORY}/admin", f"--cache-dir={DIRECTORY}/cache", *arguments]
        return subprocess.run(command, env=self._environment, capture_output=True, text=True, check=False)
