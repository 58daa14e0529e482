"""Stand-in for what is particular to the nodeadm of amazon-eks-ami v20250116."""

import json
import os
import subprocess
import sys
import time

import node_config
from files import meta_data, user_data, write

MAIN = "nodeadm/main.go:36"
KUBELET_DROP_IN = "00-nodeadm.conf"
PRIMARY_ONLY = "/etc/systemd/network/80-ec2.network.d/10-eks_primary_eni_only.conf"


def log(level: str, caller: str, message: str, **fields: object) -> None:
    line = {"level": level, "ts": time.time(), "caller": caller, "msg": message, **fields}
    print(json.dumps(line, separators=(",", ":")), file=sys.stderr)


def load_config() -> dict:
    return node_config.from_user_data(user_data())


def end_config_phase(_config: dict) -> None:
    """This nodeadm keeps no cache."""


def begin_run_phase() -> None:
    """Narrows networkd to the primary card. The reload also puts that card's MTU back."""
    if os.path.exists(PRIMARY_ONLY):
        return
    write(PRIMARY_ONLY, f"[Match]\nPermanentMACAddress={meta_data()['mac']}\n")
    subprocess.run(["networkctl", "reload"], check=True)
    # The real one does not wait. Here, kubelet's record would race with the reload.
    subprocess.run(["/usr/lib/systemd/systemd-networkd-wait-online", "--interface=ens5"], check=True)
