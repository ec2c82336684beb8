"""The single URL parser, so that domain filters and the SSRF check see the host that is contacted."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self
from urllib.parse import quote, urlsplit

lazy import idna

MAX_TARGET_LENGTH = 8192
DEFAULT_PORTS = {"http": 80, "https": 443}

_HOSTNAME_PATTERN = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f\x7f]")
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Special-purpose ranges that older Python versions classify as global, and Azure's host IP address.
_EXTRA_PRIVATE_NETWORKS = [
    ip_network(network) for network in ("192.0.0.0/24", "168.63.129.16/32", "2002::/16", "3fff::/20")
]


def normalize_host(text: str) -> str:
    """Return the host `text` in lower-case ASCII, without a trailing dot or brackets.

    Raises `ValueError` if `text` is neither a host name nor an IP address.
    """
    if ":" in text and "%" not in text:
        return str(IPv6Address(text.strip("[]")))
    if not text.isascii():
        text = idna.encode(text, uts46=True).decode()
    host = text.lower().removesuffix(".")
    if not _HOSTNAME_PATTERN.fullmatch(host):
        raise ValueError("not a host name")
    return host


def is_public_ip(address: str) -> bool:
    """Return whether the IP address `address` is on the public internet."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ip.ipv4_mapped or ip in _NAT64:
            ip = IPv4Address(ip.packed[-4:])
        elif ip not in _GLOBAL_IPV6:
            return False
    return (
        ip.is_global and not ip.is_multicast and not any(ip in network for network in _EXTRA_PRIVATE_NETWORKS)
    )


@dataclass(frozen=True, slots=True)
class Url:
    """An http or https URL as it is sent: in ASCII, without credentials or a fragment."""

    scheme: str
    host: str
    port: int
    target: str

    @classmethod
    def from_string(cls, url: str) -> Self:
        """Parse `url`. Raises `ValueError` unless it is a well-formed http or https URL."""
        url = url.strip()
        parts = urlsplit(url)
        # Browsers treat a backslash as a slash, so a link in a report would lead to a different host.
        if (
            parts.scheme not in DEFAULT_PORTS
            or _CONTROL_CHARACTER_PATTERN.search(url)
            or "\\" in parts.netloc
        ):
            raise ValueError("not an http or https URL")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        target = quote(target, safe="%/?:@!$&'()*+,;=[]")
        if len(target) > MAX_TARGET_LENGTH:
            raise ValueError("too long")
        return cls(
            parts.scheme,
            normalize_host(parts.hostname or ""),
            parts.port or DEFAULT_PORTS[parts.scheme],
            target,
        )

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def href(self) -> str:
        """The complete URL as a string."""
        return self.origin + self.target
