"""Model bundles: a folder with `bundle.json` and the ONNX files that it names. No pickles."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from streamer.dialogue.cell import Step
from streamer.dialogue.decoder import DecoderSettings
from streamer.errors import BundleError
from streamer.features import prosody
from streamer.features.speech_gate import SpeechGate
from streamer.features.voice import VoiceExtractor
from streamer.inference import Session, open_network, shipped_folder
from streamer.speakers.embeddings import EncoderSpeakerModel
from streamer.words.text_encoder import TextEncoder

FORMAT = 1
DESCRIPTION = "bundle.json"
ENCODER_FILE, SPEAKERS_FILE, WORDS_FILE = "encoder.onnx", "speakers.onnx", "words.onnx"
RETIRED = "retired"  # the folder of encoders that earlier releases shipped, by checksum
SHIPPED = ("default", "open")

Polarity = Annotated[float, Meta(ge=-1, le=1)]


class File(msgspec.Struct, frozen=True):
    path: str  # from the bundle's folder; failing that, from the shipped models' folder
    sha256: str


class Description(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    name: str
    labels: list[str]
    polarity: dict[str, Polarity]
    prosody: bool
    decoder: DecoderSettings
    encoder: File
    cell: File
    words: File | None = None  # the text encoder, if the cell takes words
    weights: File | None = None  # the cell's, to train on from
    backward: File | None = None  # a cell that runs from the end of the call
    arousal: File | None = None
    review: File | None = None  # reads the whole call's states: the bundle looks ahead

    def prediction(self, probabilities: Mapping[str, float], emotion: str) -> dict[str, Any]:
        """A turn's fields for these probabilities and this label."""
        return {
            "emotion": emotion,
            "confidence": round(probabilities[emotion], 4),
            "sentiment": round(
                sum(self.polarity[label] * p for label, p in probabilities.items()), 4
            ),
            "probabilities": {label: round(p, 4) for label, p in probabilities.items()},
        }


class _Version(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class Bundle:
    """Loaded networks. They hold no call's state, and threads may share them."""

    description: Description
    extractor: VoiceExtractor
    speech_gate: SpeechGate
    cell: Session
    text_encoder: TextEncoder | None
    backward: Session | None
    review: Session | None
    arousal: Session | None
    folder: Path

    def locate(self, file: File) -> Path:
        return _locate(self.folder, file)


def load_bundle(model: str | Path) -> Bundle:
    """Load `default`, `open` or a folder, and check that its parts belong together."""
    folder = shipped_folder() / model if model in SHIPPED else Path(model)
    try:
        description = _read_description(folder)
        encoder, cell = _open(folder, description.encoder), _open(folder, description.cell)
        _check_parts(description, encoder, cell)
        gate = SpeechGate(_locate(folder, description.cell))
        extractor = VoiceExtractor(encoder, prosody=description.prosody)
        text_encoder = (
            TextEncoder(partial(_open, folder, description.words)) if description.words else None
        )
        optional = description.backward, description.review, description.arousal
        backward, review, arousal = (file and _open(folder, file) for file in optional)
        return Bundle(
            description, extractor, gate, cell, text_encoder, backward, review, arousal, folder
        )
    except BundleError as error:
        raise BundleError(f"model {str(model)!r}: {error}") from None


def load_speaker_model(bundle: Bundle) -> EncoderSpeakerModel:
    """The shipped one, whatever the bundle; it shares its work if the two have one encoder."""
    folder = shipped_folder()
    share = bundle.description.encoder.sha256 == _read_description(folder / "open").encoder.sha256
    return EncoderSpeakerModel(folder / SPEAKERS_FILE, folder / ENCODER_FILE, share=share)


def _read_description(folder: Path) -> Description:
    try:
        text = (folder / DESCRIPTION).read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Version).format
        if version != FORMAT:
            raise BundleError(f"its format is version {version}; this release reads {FORMAT}")
        return msgspec.json.decode(text, type=Description)
    except OSError:
        raise BundleError(
            f"not one of {', '.join(SHIPPED)}, nor a folder with a {DESCRIPTION}"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BundleError(f"{DESCRIPTION} is not valid: {error}") from None


def _locate(folder: Path, file: File) -> Path:
    # A copy of a shipped bundle names an encoder that a later release may have replaced.
    retired = shipped_folder() / RETIRED / f"{file.sha256[:16]}.onnx"
    places = (folder / file.path, retired, shipped_folder() / file.path)
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise BundleError(f"{file.path} is missing")
    try:
        with path.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise BundleError(f"{file.path} cannot be loaded: {error}") from None
    if digest != file.sha256:
        raise BundleError(f"{file.path} is damaged, or is not the file that it was made with")
    return path


def _open(folder: Path, file: File) -> Session:
    path = _locate(folder, file)
    try:
        return open_network(str(path))
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BundleError(f"{file.path} cannot be loaded: {str(error).splitlines()[0]}") from None


def _check_parts(description: Description, encoder: Session, cell: Session) -> None:
    labels = json.loads(cell.get_modelmeta().custom_metadata_map.get("labels", "null"))
    optional = len(Step._fields) - len(cell.get_outputs())
    if labels != description.labels or not 0 <= optional <= len(Step._field_defaults):
        raise BundleError(f"its labels are {description.labels}, but its cell has {labels}")
    if set(description.polarity) != set(labels):
        raise BundleError("its polarity must have one entry for each of its labels")
    given = encoder.get_outputs()[0].shape[-1] + description.prosody * prosody.SIZE
    if given != (taken := cell.get_inputs()[0].shape[-1]):
        raise BundleError(f"its encoder and prosody give {given} features; its cell takes {taken}")
