"""Real pods on the scenario's node. With no scheduler or controller in the cluster, these functions do their part."""

import json
import socket
import subprocess
from itertools import count
from typing import Any

from .card import PRIMARY
from .cluster import NODE_NAME, Cluster
from .paths import SCRATCH
from .waiting import wait_until

SUBNET = "203.0.113.0/24"
PORT = 80
SYSTEM = "kube-system"
CNI_DIR = "/etc/cni/net.d"


class Pods:
    """aws-node is there from the start, as a DaemonSet would have it, and asks for 9001 as the stock one does."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._numbers = count()
        subprocess.run(["ip", "route", "add", SUBNET, "via", PRIMARY.address], check=True)
        for namespace in "default", SYSTEM:
            cluster.kubectl("create", "serviceaccount", "default", f"--namespace={namespace}")
        self.aws_node = self._create_aws_node()

    def replace_aws_node(self) -> None:
        self._cluster.kubectl("delete", "pod", self.aws_node, f"--namespace={SYSTEM}")
        self.aws_node = self._create_aws_node()

    def aws_node_status(self) -> dict[str, Any]:
        """Of its container. Empty until kubelet has reported."""
        statuses: list[dict[str, Any]] = self._status(self.aws_node, SYSTEM).get("containerStatuses", [{}])
        return statuses[0]

    def start_receiver(self) -> str:
        """Starts a pod that answers each connection with the number of bytes it got, and returns its name."""
        command = ["/bin/busybox", "nc", "-ll", "-p", str(PORT), "-e", "/bin/busybox", "wc", "-c"]
        name = self._create("default", "receiver", {"command": command}, {})
        wait_until(lambda: self._status(name).get("phase") == "Running", f"{name} to run")
        return name

    def delete(self, name: str) -> None:
        self._cluster.kubectl("delete", "pod", name)

    def address(self, name: str) -> str:
        return str(self._status(name)["podIP"])

    def takes_a_megabyte(self, name: str, *, timeout: float = 60) -> bool:
        """From this side, at MTU 9001. The pod sends nothing large, which could teach it the path's MTU."""
        with socket.create_connection((self.address(name), PORT), timeout) as connection:
            try:
                connection.sendall(bytes(1 << 20))
                connection.shutdown(socket.SHUT_WR)
                return int(connection.recv(100)) == 1 << 20
            except TimeoutError:
                return False

    def _create_aws_node(self) -> str:
        container = {
            "command": ["/bin/aws-node"],
            "env": [{"name": "AWS_VPC_ENI_MTU", "value": "9001"}, {"name": "TOKEN", "value": "pod-secret"}],
            "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}},
            "volumeMounts": [{"name": "cni", "mountPath": f"/host{CNI_DIR}"}],
        }
        spec = {"hostNetwork": True, "volumes": [{"name": "cni", "hostPath": {"path": CNI_DIR}}]}
        return self._create(SYSTEM, "aws-node", container, spec)

    def _create(self, namespace: str, kind: str, container: dict[str, Any], spec: dict[str, Any]) -> str:
        name = f"{kind}-{next(self._numbers)}"
        common = {
            "nodeName": NODE_NAME,
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,
            "tolerations": [{"operator": "Exists"}],
            "containers": [
                {"name": kind, "image": "localhost/kubernetes/pause", "imagePullPolicy": "Never"} | container
            ],
        }
        manifest = SCRATCH / "pod.json"
        manifest.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": common | spec})
        )
        self._cluster.kubectl("create", f"--namespace={namespace}", f"--filename={manifest}")
        return name

    def _status(self, name: str, namespace: str = "default") -> dict[str, Any]:
        pod = json.loads(self._cluster.kubectl("get", "pod", name, f"--namespace={namespace}", "--output=json"))
        return dict(pod["status"])
