"""The scenario's VPC: a bridge with a tap for each card, DHCP, and a web server for the binary."""

import os
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from .card import CARDS
from .paths import SCRATCH

GATEWAY = "192.0.2.1"
BINARY_URL = f"http://{GATEWAY}/prejoin"
SECURE_BINARY_URL = f"https://{GATEWAY}/prejoin-{{arch}}"
CERTIFICATE = SCRATCH / "server.crt"
BRIDGE = "vpc"
MTU = 9001


def start() -> None:
    """Nothing here is stopped: it all ends with the scenario's namespaces."""
    _create_links()
    _serve_dhcp()
    _serve_binary()


def _create_links() -> None:
    commands = [
        "link set dev lo up",
        # Left alone, a bridge's MAC would follow its ports.
        f"link add name {BRIDGE} address 02:00:00:00:00:01 mtu {MTU} up type bridge",
        f"address add {GATEWAY}/24 dev {BRIDGE}",
    ]
    for card in CARDS:
        commands.append(f"tuntap add dev {card.tap} mode tap")
        commands.append(f"link set dev {card.tap} mtu {MTU} master {BRIDGE} up")
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _serve_dhcp() -> None:
    subprocess.run(
        [
            "dnsmasq",
            "--conf-file=/dev/null",
            "--user=root",
            f"--log-facility={SCRATCH}/dnsmasq.log",
            "--leasefile-ro",
            "--port=0",
            "--no-ping",
            "--dhcp-authoritative",
            f"--dhcp-range={GATEWAY},static,1h",
            *(f"--dhcp-host={card.mac},id:*,{card.address}" for card in CARDS),
        ],
        check=True,
    )


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_) -> None:
        pass


def _serve_binary() -> None:
    root = SCRATCH / "www"
    root.mkdir()
    for name in "prejoin", "prejoin-x86_64":
        (root / name).symlink_to(os.environ["PREJOIN_BINARY"])
    plain, secure = (ThreadingHTTPServer((GATEWAY, port), partial(_QuietHandler, directory=root)) for port in (80, 443))
    secure.socket = _self_signed().wrap_socket(secure.socket, server_side=True)
    for server in plain, secure:
        threading.Thread(target=server.serve_forever, daemon=True).start()


def _self_signed() -> ssl.SSLContext:
    key = SCRATCH / "server.key"
    request = f"req -x509 -newkey ed25519 -noenc -subj /CN=vpc -addext subjectAltName=IP:{GATEWAY}"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", CERTIFICATE], capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(CERTIFICATE, key)
    return context
