"""What a scenario imports."""

from .network import BINARY_URL, GATEWAY
from .node import Node
from .user_data import boothook, cloud_config, mime, node_config, script

__all__ = ["BINARY_URL", "GATEWAY", "Node", "boothook", "cloud_config", "mime", "node_config", "script"]
