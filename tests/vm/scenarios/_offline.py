"""Holds the model of an instance to the real `ena` driver."""

import json
import os
import subprocess
from shlex import quote
from typing import Any

from harness import Node

# Between them they fit and fail on each of 1, 4 and 8 queues.
SETTINGS = [
    "xdp: native",
    "xdp: frags, txQueueLength: 2000, irq: {cpus: local}, rps: {cpus: 0}, xps: {cpus: local}",
    "mtu: max, queues: {combined: half}",
    "xdp: native, mtu: 9001, queues: {combined: 3}",
    "queues: {combined: 6}, rps: {cpus: 5-9}",
    "xdp: native, rss: {queues: 1-3}, napi: {deferHardIrqs: 2}",
    "rss: {fields: {udp4: sd}}",
]


def _comparable(plan: dict[str, Any]) -> dict[str, Any]:
    return {
        # The model does not know what these had before.
        "changes": [change for change in plan["changes"] if not change["setting"].startswith(("irq", "rss", "napi"))],
        "links": [(link["name"], link["wanted"], link["xdp"], link["probe"]) for link in plan["links"]],
        # Those with no line are about the node, such as that it is serving.
        "refusals": [(each["message"], each["fix"]) for each in plan["findings"] if _is_refusal(each)],
    }


def _is_refusal(finding: dict[str, Any]) -> bool:
    return finding["severity"] == "error" and "line" in finding


def assert_the_offline_plan_is_the_live_one(node: Node, instance_type: str) -> None:
    """ens5 must be as after boot, with the queues and CPUs of `instance_type`."""
    # The gate's proof outlives a revert, and would spare the live plan its probe.
    node.sh("rm -f /run/prejoin/proofs.json")
    command = [os.environ["PREJOIN_BINARY"], "plan", "--json", "-c", "-", "--instance-type", instance_type]
    command += ["--ena", "in-tree"]
    seen = []
    for settings in SETTINGS:
        config = f"interfaces: [{{match: {{name: ens5}}, {settings}}}]"
        [offline] = json.loads(subprocess.run(command, input=config, text=True, capture_output=True).stdout)[
            "instances"
        ]
        offline = _comparable(offline)
        live = _comparable(node.sh(f"prejoin plan --json -c - <<<{quote(config)}", check=False).json())
        assert offline == live
        seen.append(live)
    assert any(plan["changes"] for plan in seen) and any(plan["refusals"] for plan in seen)
