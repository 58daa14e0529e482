"""Stand-in for the part of nodeadm that writes kubelet's files. They are fit for the real kubelet."""

import base64
import json
from pathlib import Path
from typing import Any

from files import meta_data, write

CA = "/etc/kubernetes/pki/ca.crt"
CONFIG = "/etc/kubernetes/kubelet/config.json"
KUBECONFIG = "/var/lib/kubelet/kubeconfig"
KIND = {"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"}
DEFAULTS = {
    "authentication": {"anonymous": {"enabled": False}, "webhook": {"enabled": True}, "x509": {"clientCAFile": CA}},
    "authorization": {"mode": "Webhook"},
    "cgroupDriver": "systemd",
    "cgroupRoot": "/",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
    "kubeReservedCgroup": "/runtime",
    "systemReservedCgroup": "/system",
    "logging": {"verbosity": 2},
    "protectKernelDefaults": True,
    "serverTLSBootstrap": True,
}


def write_all(spec: dict[str, Any], drop_in_name: str) -> None:
    cluster, given = spec["cluster"], spec.get("kubelet") or {}
    write(CA, base64.b64decode(cluster["certificateAuthority"]).decode())
    write(KUBECONFIG, json.dumps(_kubeconfig(cluster)))
    write(CONFIG, json.dumps(KIND | DEFAULTS))
    flags = [
        f"--config={CONFIG}",
        f"--kubeconfig={KUBECONFIG}",
        f"--hostname-override={meta_data()['instance-id']}",
        "--cloud-provider=external",
        "--node-ip=192.0.2.10",
        "--runtime-cgroups=/runtime.slice/containerd.service",
    ]
    if given.get("config"):
        write(f"{CONFIG}.d/{drop_in_name}", json.dumps(KIND | given["config"]))
        flags.append(f"--config-dir={CONFIG}.d")
    write("/etc/eks/kubelet/environment", f"NODEADM_KUBELET_ARGS={' '.join(flags + given.get('flags', []))}")
    # The strictest mode that a release of nodeadm gives its directories.
    Path(CA).parent.chmod(0o644)


def _kubeconfig(cluster: dict[str, Any]) -> dict[str, Any]:
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": "aws",
        "args": ["eks", "get-token", "--cluster-name", cluster["name"]],
    }
    server = {"certificate-authority": CA, "server": cluster["apiServerEndpoint"]}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kubelet",
        "clusters": [{"name": "kubernetes", "cluster": server}],
        "contexts": [{"name": "kubelet", "context": {"cluster": "kubernetes", "user": "kubelet"}}],
        "users": [{"name": "kubelet", "user": {"exec": plugin}}],
    }
