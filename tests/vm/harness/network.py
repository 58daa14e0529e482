"""The scenario's VPC: a bridge with a tap for each card, DHCP and router advertisements, and a web server for the binary."""

import os
import socket
import ssl
import struct
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from .card import CARDS
from .paths import SCRATCH

GATEWAY = "192.0.2.1"
IPV6_PREFIX = "2001:db8::"
BINARY_URL = f"http://{GATEWAY}/prejoin"
SECURE_BINARY_URL = f"https://{GATEWAY}/prejoin-{{arch}}"
CERTIFICATE = SCRATCH / "server.crt"
BRIDGE = "vpc"
MTU = 9001

ROUTER_SOLICITATION, ROUTER_ADVERTISEMENT = 133, 134
ALL_NODES, ALL_ROUTERS = "ff02::1", "ff02::2"
USE_DHCPV6 = 0x80
ROUTE_LIFETIME = 9000

# Seconds that the router takes to answer a solicitation. A scenario may raise it.
router_delay = 0


def start() -> None:
    """Nothing here is stopped: it all ends with the scenario's namespaces."""
    _create_links()
    _serve_dhcp()
    threading.Thread(target=_answer_router_solicitations, daemon=True).start()
    _serve_binary()


def _create_links() -> None:
    commands = [
        "link set dev lo up",
        # Left alone, a bridge's MAC would follow its ports.
        f"link add name {BRIDGE} address 02:00:00:00:00:01 mtu {MTU} up type bridge mcast_snooping 0",
        f"address add {GATEWAY}/24 dev {BRIDGE}",
        *(f"address add {prefix}1/64 dev {BRIDGE} nodad" for prefix in (IPV6_PREFIX, "fe80::")),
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
            f"--dhcp-range={IPV6_PREFIX},static,64,1h",
            *(f"--dhcp-host={card.mac},id:*,{card.address},[{card.ipv6_address}]" for card in CARDS),
        ],
        check=True,
    )


def _answer_router_solicitations() -> None:
    """As on EC2, an advertisement gives the IPv6 default route, and DHCPv6 the address. dnsmasq cannot answer late."""
    bridge = socket.if_nametoindex(BRIDGE)
    router = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
    router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, socket.inet_pton(socket.AF_INET6, ALL_ROUTERS) + struct.pack("I", bridge))
    # RFC 4861, sections 4.2 and 6.1.2. The kernel fills in the checksum.
    router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)
    router.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP, 0)
    advertisement = struct.pack("!B4xBH8x", ROUTER_ADVERTISEMENT, USE_DHCPV6, ROUTE_LIFETIME)
    while True:
        if router.recv(MTU)[0] == ROUTER_SOLICITATION:
            threading.Timer(router_delay, router.sendto, (advertisement, (ALL_NODES, 0, 0, bridge))).start()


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
