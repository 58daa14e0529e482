"""Stand-in for nodeadm's decoding, merging and validation, with nodeadm's words for each failure."""

import email
import gzip

import yaml

NOT_A_MAPPING = (
    "failed to decode node config, couldn't get version/kind; "
    "json parse error: json: cannot unmarshal string into Go value of type struct"
)
REQUIRED = {
    "name": "Name",
    "apiServerEndpoint": "Apiserver endpoint",
    "certificateAuthority": "Certificate authority",
    "cidr": "CIDR",
}


class Invalid(Exception):
    pass


def from_user_data(user_data: bytes) -> dict:
    if user_data.startswith(b"\x1f\x8b"):
        user_data = gzip.decompress(user_data)
    message = email.message_from_bytes(user_data)
    if not message.is_multipart():
        return _decode(user_data)
    parts = [part for part in message.get_payload() if part.get_content_type() == "application/node.eks.aws"]
    if not parts:
        raise Invalid("could not find NodeConfig within UserData")
    config = {}
    for part in parts:
        config = _merge(config, _decode(part.get_payload(decode=True)))
    return config


def validate(config: dict) -> None:
    cluster = (config.get("spec") or {}).get("cluster") or {}
    for key, name in REQUIRED.items():
        if not cluster.get(key):
            raise Invalid(f"{name} is missing in cluster configuration")


def _decode(text: bytes) -> dict:
    try:
        document = next(yaml.safe_load_all(text), None)
    except yaml.YAMLError as error:
        raise Invalid(f"failed to decode node config, yaml: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise Invalid(NOT_A_MAPPING)
    return document


def _merge(earlier, later, name=None):
    if name == "flags":
        return (earlier or []) + later
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merge(earlier.get(key), value, key) for key, value in later.items()}
    return later or earlier
