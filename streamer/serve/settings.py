"""What a server can be told. Each field is also a flag, an environment variable and a TOML key."""

import base64
import ipaddress
import re
from dataclasses import dataclass, field
from pathlib import Path

from streamer.errors import InputError

MIN_TOKEN_LENGTH = 32
MAX_CALLS_WITH_WORDS, MAX_CALLS_BY_VOICE = 120, 250
_PRIVATE_KEYS = {"from", "to", "ani", "dnis", "dtmf", "digit", "token"}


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
    cluster: str | None = None
    webhook: tuple[str, ...] = field(default=(), repr=False)
    webhook_secret: str | None = field(default=None, repr=False)
    dashboard_url: str | None = None
    recording_url: str | None = None
    words: bool | None = False  # webhooks quote nothing without it
    twilio_token: str | None = field(default=None, repr=False)
    twilio_url: str | None = None
    genesys_key: str | None = field(default=None, repr=False)
    genesys_secret: str | None = field(default=None, repr=False)
    audiosocket_port: int | None = None
    audiosocket_allow: tuple[str, ...] = ("127.0.0.1", "::1")
    store: Path | None = None
    retention_days: float | None = None
    roles: str = ""
    speakers: int | None = None
    metadata: tuple[str, ...] = ("queue", "agent")
    max_calls: int | None = None  # by default, what two cores hold
    max_channels: int = 8
    max_subscribers: int = 1000
    max_frame_bytes: int = 16 << 20
    idle_seconds: float = 120.0
    drain_seconds: float = 20.0

    @property
    def has_tokens(self) -> bool:
        return self.send_token is not None or self.watch_token is not None

    @property
    def audiosocket_networks(self) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        return [ipaddress.ip_network(each, strict=False) for each in self.audiosocket_allow]

    def __post_init__(self) -> None:
        self._check_platforms()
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
        if self.dashboard_url and not re.fullmatch(r"https?://[^\s?#|]+", self.dashboard_url):
            raise InputError("--dashboard-url takes an address such as https://erc.example.com")
        if self.recording_url and not re.fullmatch(r"https?://[^\s/{]+/\S*", self.recording_url):
            raise InputError(
                "--recording-url takes an address such as https://rec.example.com/{call}#t={seconds}"
            )
        if self.tls_key and not self.tls_cert:
            raise InputError("--tls-key needs --tls-cert")
        if self.cluster is not None and not (self.cluster and self.mqtt):
            raise InputError("--cluster takes a name, and needs --mqtt")

    def _check_platforms(self) -> None:
        if private := _PRIVATE_KEYS & {key.lower() for key in self.metadata}:
            raise InputError(f"--metadata: {min(private)!r} is private, and never leaves the call")
        if self.twilio_url and not re.fullmatch(r"wss?://[^/?#]+/[^?#]*", self.twilio_url):
            raise InputError("--twilio-url takes the address in the TwiML: wss://HOST/v1/twilio")
        if bool(self.genesys_key) != bool(self.genesys_secret):
            raise InputError("Genesys needs both ERC_GENESYS_KEY and ERC_GENESYS_SECRET")
        try:
            base64.b64decode(self.genesys_secret or "", validate=True)
        except ValueError:
            raise InputError("the Genesys secret must be base64, as Genesys has it") from None
        try:
            _ = self.audiosocket_networks
        except ValueError:
            raise InputError(
                "--audiosocket-allow takes addresses, or networks as 10.0.0.0/8"
            ) from None
