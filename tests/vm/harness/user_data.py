"""User data, part by part. Text is dedented, so a scenario may indent it."""

from dataclasses import dataclass
from textwrap import dedent, indent

BOUNDARY = "BOUNDARY"
PLACEHOLDER_CA = "Y2VydGlmaWNhdGU="


@dataclass(frozen=True)
class Part:
    content_type: str
    body: str


def mime(*parts: Part) -> str:
    top = f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{BOUNDARY}"\n\n'
    bodies = (f"--{BOUNDARY}\nContent-Type: {part.content_type}\n\n{part.body}\n" for part in parts)
    return f"{top}{''.join(bodies)}--{BOUNDARY}--\n"


def node_config(*, annotation: str = "", spec: str = "", cluster_name: str | None = "example", ca: str = PLACEHOLDER_CA) -> Part:
    """`annotation` is the value of prejoin/config, and `spec` is YAML to add under spec."""
    body = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n"
    if annotation:
        body += f"metadata:\n  annotations:\n    prejoin/config: |\n{_block(annotation, 6)}"
    body += "spec:\n  cluster:\n"
    if cluster_name:
        body += f"    name: {cluster_name}\n"
    body += "    apiServerEndpoint: https://eks.example.com:6443\n"
    body += f"    certificateAuthority: {ca}\n"
    body += "    cidr: 198.51.100.0/24\n"
    return Part("application/node.eks.aws", body + _block(spec, 2))


def script(commands: str) -> Part:
    """Runs in cloud-final, on the first boot only."""
    return Part("text/x-shellscript", _bash(commands))


def boothook(commands: str) -> Part:
    """Runs in cloud-init.service, on every boot."""
    return Part("text/cloud-boothook", _bash(commands))


def cloud_config(yaml: str) -> Part:
    return Part("text/cloud-config", _block(yaml))


def _bash(commands: str) -> str:
    return f"#!/bin/bash\nset -euo pipefail\n{_block(commands)}"


def _block(text: str, spaces: int = 0) -> str:
    return indent(dedent(text).strip("\n") + "\n", " " * spaces)
