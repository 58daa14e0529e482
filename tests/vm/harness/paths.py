"""Where things are."""

import os
from pathlib import Path

VM_DIR = Path(__file__).resolve().parents[1]
CHECKOUT = VM_DIR.parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "prejoin/vm"

# A tmpfs in each scenario's mount namespace, so what is written there goes with the scenario.
SCRATCH = Path("/run")
