"""Options that commands share. A flag beats the environment, which beats the TOML file."""

import tomllib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from streamer.errors import InputError, RuleError
from streamer.serve.settings import MAX_CALLS_BY_VOICE, MAX_CALLS_WITH_WORDS, Settings
from streamer.speakers.diarizer import MAX_SPEAKERS
from streamer.speakers.enrolment import parse_name
from streamer.speakers.roles import parse_roles
from streamer.tables import read_text
from streamer.tracker import Tracker
from streamer.words.whisper_files import REVISIONS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FILE = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)
_settable: dict[str, bool] = {}  # each TOML key, and whether it takes a list


def setting(name: str, meaning: str, *, negatable: bool = False, **details: Any) -> Decorator:
    """`--some-name` is also ERC_SOME_NAME and the TOML key `some_name`."""
    _settable[name] = details.get("multiple", False)
    if default := getattr(Settings, name, None):
        details["default"] = default
    flag = f"--{name.replace('_', '-')}"
    if negatable or isinstance(details.get("default"), bool):
        flag += f"/--no-{flag[2:]}"
    return click.option(
        flag, help=meaning, envvar=f"ERC_{name.upper()}", show_default=True, **details
    )


def group(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def words(meaning: str, *, default: bool | None) -> Decorator:
    """With neither --words nor --no-words, None has words scored and their text withheld."""
    return group(
        setting("words", meaning, default=default, negatable=True),
        setting("whisper", f"{', '.join(REVISIONS)}, or a folder.", default="base", metavar="NAME"),
        setting("keep_numbers", "Do not mask numbers, addresses or passwords.", is_flag=True),
    )


def make_settings(values: dict[str, Any]) -> Settings:
    names = {field.name for field in fields(Settings)}
    try:
        return Settings(**{key: value for key, value in values.items() if key in names})
    except InputError as error:
        raise click.UsageError(str(error)) from None


def tracker_options(values: dict[str, Any], *, audio: bool = True) -> dict[str, Any]:
    return {
        "alerts": click.get_current_context().meta.get("alerts"),
        "words": audio and values["words"] is not False and values["whisper"],
        "transcripts": bool(values["words"]),
        "hindsight": values.get("hindsight", False),
        "mask": not values["keep_numbers"],
        **{name: values[name] for name in ("model", "score_agents", "enroll", "speaker_model")},
    }


def make_tracker(values: dict[str, Any], *, audio: bool = True) -> Tracker:
    try:
        tracker = Tracker(**tracker_options(values, audio=audio))
        if audio:
            tracker.check_rules_for_audio()
    except RuleError as error:
        raise click.UsageError(str(error)) from None
    return tracker


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(read_text(path))
    except InputError as error:
        raise click.BadParameter(str(error)) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise click.BadParameter(f"{path}: {error}") from None
    context.default_map = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key == "alerts":
            context.meta["alerts"] = value
            continue
        if key not in _settable:
            raise click.BadParameter(f"{path}: there is no setting {written!r}")
        if isinstance(value, dict) or (
            isinstance(value, list) and not _settable[key] and key != "roles"
        ):
            raise click.BadParameter(f"{path}: {written!r} takes one value")
        texts = [str(item) for item in (value if isinstance(value, list) else [value])]
        context.default_map[key] = texts if _settable[key] else ",".join(texts)


def _check_roles(_: click.Context, __: click.Parameter, roles: str) -> str:
    try:
        parse_roles(roles)
    except InputError as error:
        raise click.BadParameter(str(error)) from None
    return roles


def _read_samples(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    samples: dict[str, str] = {}
    for name, _equals, path in (pair.partition("=") for pair in pairs):
        try:
            parse_name(name)
        except InputError as error:
            raise click.BadParameter(str(error)) from None
        if not path or name in samples:
            raise click.BadParameter("give NAME=FILE or NAME:ROLE=FILE, once for each name")
        samples[name] = path
    return samples


config = click.option(
    "--config", type=FILE, envvar="ERC_CONFIG", is_eager=True, expose_value=False,
    callback=_read_config, help="A TOML file of settings.",
)  # fmt: skip
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON lines and nothing else.")
model = setting("model", "default, open, or a bundle's folder.", default="default", metavar="NAME")
roles = setting(
    "roles", "Customer, agent or none: by channel; for a mixed recording, in speaking order.",
    default="", callback=_check_roles,
    metavar="customer,agent",
)  # fmt: skip
speakers = setting(
    "speakers", "How many share a single channel.  [default: found]",
    type=click.IntRange(1, MAX_SPEAKERS), metavar="N",
)  # fmt: skip
scoring = group(
    model,
    roles,
    setting("score_agents", "Score parties who are agents too.", is_flag=True),
    speakers,
    setting(
        "enroll",
        "Know a voice by a sample of it.",
        multiple=True,
        callback=_read_samples,
        metavar="NAME[:ROLE]=FILE",
    ),
    setting("speaker_model", "A WeSpeaker or 3D-Speaker ONNX file.", type=FILE),
)
source = group(
    click.option("--mic", is_flag=True, help="Listen to a microphone."),
    click.option("--device", metavar="NAME_OR_INDEX", help="Which one; see `erc-stream devices`."),
    click.option(
        "--channels",
        type=_COUNT,
        help="Its channels, a speaker each.  [default: one for each role; 1 with --speakers]",
    ),
)
watch_token = setting(
    "watch_token", "The secret that lets a client watch events.", metavar="SECRET"
)
send_token = setting("send_token", "The secret that lets a client send audio.", metavar="SECRET")
outlets = group(
    setting("host", "The address to listen on; any but loopback needs tokens."),
    setting("port", "The port; 0 picks a free one.", type=click.IntRange(0, 65535)),
    setting("allow_origin", "An origin whose pages may connect.", multiple=True, metavar="URL"),
    setting(
        "allow_host", "A further name for a server with no tokens.", multiple=True, metavar="NAME"
    ),
    send_token,
    watch_token,
    setting("tls_cert", "A PEM certificate chain; turns TLS on.", type=FILE),
    setting("tls_key", "Its PEM key.", type=FILE),
    setting("mqtt", "Also publish to a broker.", metavar="mqtt[s]://[USER@]HOST[:PORT]"),
    setting("mqtt_password", "The broker's password.", metavar="SECRET"),
    setting("webhook", "Post alerts and call ends here.", multiple=True, metavar="URL"),
    setting("webhook_secret", "Sign them with this: whsec_ and base64.", metavar="SECRET"),
    setting("dashboard_url", "The dashboard's address, for their links.", metavar="URL"),
    setting("recording_url", "A recorder's link, with {call} and {seconds}.", metavar="URL"),
    setting("store", "Keep events, never audio, in this SQLite file.", type=FILE),
    setting(
        "retention_days",
        "From now on, delete stored calls after this long; 0 keeps all.",
        type=click.FloatRange(0, 36500),
    ),
    setting("mqtt_ca", "PEM certificates to trust for the broker.", type=FILE),
)
platforms = group(
    setting("twilio_token", "The account's auth token, which signs its streams.", metavar="SECRET"),
    setting("twilio_url", "The address in the TwiML.  [default: wss://HOST/PATH]", metavar="URL"),
    setting("genesys_key", "The AudioHook integration's API key.", metavar="KEY"),
    setting("genesys_secret", "Its client secret, in base64.", metavar="SECRET"),
    setting("audiosocket_port", "Take AudioSocket here.", type=click.IntRange(1, 65535)),
    setting("audiosocket_allow", "Who may use that port.", multiple=True, metavar="ADDRESS[/BITS]"),
    setting("metadata", "A call's attribute to pass on.", multiple=True, metavar="KEY"),
    setting("cluster", "Share calls with the --mqtt broker's nodes of this name.", metavar="NAME"),
)
limits = group(
    setting(
        "max_calls",
        f"Calls held at once.  [default: {MAX_CALLS_WITH_WORDS}; "
        f"{MAX_CALLS_BY_VOICE} with --no-words]",
        type=_COUNT,
    ),
    setting("max_channels", "Channels in a call.", type=click.IntRange(1, 16)),
    setting("max_subscribers", "Sockets on /v1/events.", type=_COUNT),
    setting("max_frame_bytes", "The size of a websocket message.", type=_COUNT),
    setting(
        "idle_seconds",
        "End a call after this long with no audio.",
        type=click.FloatRange(0, min_open=True),
    ),
    setting("drain_seconds", "How long calls may go on after SIGTERM.", type=click.FloatRange(0)),
)
