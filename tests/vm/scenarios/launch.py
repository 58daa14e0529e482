"""What is made and planned before launch, against a node that has booted."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness.network import SECURE_BINARY_URL
from harness.paths import CHECKOUT, SCRATCH
from harness.user_data import Part

from ._offline import assert_the_offline_plan_is_the_live_one
from ._prejoin import SMALLEST, assert_joined_ready_for_xdp, config, launched_with, readiness

HOOK = """
    onFailure: block
    hooks:
      - name: variables
        run: |
          name=${PREJOIN_PRIMARY_INTERFACE}
          echo "$name {{ é }} %{x}" >/run/hook
"""


def _parts_from_the_module(text: str) -> list[Part]:
    module = shutil.copytree(CHECKOUT / "terraform", SCRATCH / "module")
    checksum = hashlib.sha256(Path(os.environ["PREJOIN_BINARY"]).read_bytes()).hexdigest()
    variables = {"config": text, "binary_url": SECURE_BINARY_URL, "sha256": {"x86_64": checksum}}
    (module / "terraform.tfvars.json").write_text(json.dumps(variables))
    subprocess.run([os.environ["TOFU"], "apply", "-auto-approve"], cwd=module, stdout=subprocess.DEVNULL, check=True)
    parts = subprocess.check_output([os.environ["TOFU"], "output", "-json", "cloudinit_pre_nodeadm"], cwd=module)
    return [Part(part["content_type"], part["content"]) for part in json.loads(parts)]


def the_terraform_modules_output_boots_and_the_offline_plan_is_the_live_one() -> None:
    with launched_with(_parts_from_the_module(config(SMALLEST, HOOK)), queues=4) as node:
        assert_joined_ready_for_xdp(node, queues=2)
        assert readiness(node) == (True, None)
        assert node.sh("cat /run/hook").stdout == "ens5 {{ é }} %{x}\n"

        node.sh("prejoin revert --allow-disruption")
        assert_the_offline_plan_is_the_live_one(node, "m5n.xlarge")
