"""What a server can be told. Each field is also a flag, an environment variable and a TOML key."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path

from streamer.errors import InputError

MIN_TOKEN_LENGTH = 32


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8765
    allow_origin: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    send_token: str | None = field(default=None, repr=False)
    watch_token: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    mqtt: str | None = field(default=None, repr=False)
    mqtt_password: str | None = field(default=None, repr=False)
    mqtt_ca: Path | None = None
    store: Path | None = None
    retention_days: float | None = None
    roles: str = ""
    speakers: int | None = None
    metadata: tuple[str, ...] = ("queue", "agent")
    max_calls: int = 250
    max_channels: int = 8
    max_subscribers: int = 1000
    max_frame_bytes: int = 16 << 20
    idle_seconds: float = 120.0
    drain_seconds: float = 20.0

    @property
    def has_tokens(self) -> bool:
        return self.send_token is not None or self.watch_token is not None

    def __post_init__(self) -> None:
        tokens = [token for token in (self.send_token, self.watch_token) if token is not None]
        if not tokens and not is_loopback(self.host):
            raise InputError(
                f"{self.host!r} is not loopback, so it needs tokens: set ERC_SEND_TOKEN and "
                "ERC_WATCH_TOKEN (`erc-stream token` makes one)"
            )
        if any(len(token) < MIN_TOKEN_LENGTH for token in tokens):
            raise InputError(f"a token needs at least {MIN_TOKEN_LENGTH} characters")
        if len(set(tokens)) < len(tokens):
            raise InputError("the send and watch tokens must differ")
        if self.retention_days is not None and not self.store:
            raise InputError("--retention-days needs --store")
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
