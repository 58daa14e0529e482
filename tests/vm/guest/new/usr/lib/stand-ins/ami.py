"""Stand-in for what is particular to the nodeadm of amazon-eks-ami as of July 2026."""

import json
import sys

import node_config
from files import meta_data, user_data, write

MAIN = "cli/main.go:35"
KUBELET_DROP_IN = "40-nodeadm.conf"


def log(level: str, caller: str, message: str, **fields: object) -> None:
    print(level, caller, message, *([json.dumps(fields)] if fields else []), file=sys.stderr)


def load_config() -> dict:
    try:
        return node_config.from_user_data(user_data())
    except node_config.Invalid as error:
        # The cause is only in this warning, never in the fatal line.
        log("warn", "configprovider/chain.go:31", "Encountered error in config provider", error=str(error))
        raise node_config.Invalid("no config in chain") from error


def end_config_phase(config: dict) -> None:
    """Writes the cache, which has no kind and drops keys that nodeadm does not know."""
    known = {"cluster", "containerd", "instance", "kubelet", "featureGates"}
    cache = {
        "metadata": config.get("metadata", {}),
        "spec": {key: value for key, value in config["spec"].items() if key in known},
        "status": {"instance": {"id": meta_data()["instance-id"], "type": "m5n.xlarge", "mac": meta_data()["mac"]}},
    }
    write("/run/eks/nodeadm/config.json", json.dumps(cache))


def begin_run_phase() -> None:
    """From here on, udev-net-manager leaves new links to the CNI."""
    write("/run/nodeadm/init", "")
