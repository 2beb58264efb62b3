"""Recipes: TOML files that say how a model is made. Fields are keys: see docs/training.md."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamer.bundle import Polarity
from streamer.errors import InputError
from streamer.speakers.embeddings import EmbeddingSpaces
from streamer.tables import read_text

Count = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Seed = Annotated[int, Meta(ge=0, lt=2**31)]
_MAX_EXTENDS = 8


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class DataRecipe(_Section, frozen=True):
    manifests: tuple[str, ...]
    noise: tuple[str, ...] = ()
    rooms: tuple[str, ...] = ()
    channels: Count = 3  # augmentations of each speaker, the clean one included
    conversations: tuple[str, ...] = ()
    conversation_channels: Count = 12  # there are few such speakers, so each gets more


class DistillationRecipe(_Section, frozen=True):
    teacher: str = "openai/whisper-small"
    teacher_revision: str | None = None
    teacher_taps: Annotated[tuple[Count, ...], Meta(min_length=1)] = (6, 9)
    steps: Annotated[int, Meta(ge=0)] = 0
    acted: Count = 20
    ordinary: Count = 5
    bfloat16: bool = False
    rate: Positive = 2e-4
    imitation: Amount = 4.0  # the weight of the distillation loss
    votes: Share = 0.2


class EncoderRecipe(_Section, frozen=True):
    reuse: bool = False
    whisper: str = "openai/whisper-base"
    revision: str | None = None
    taps: Annotated[tuple[Count, ...], Meta(min_length=1)] = (3, 4)
    halve_before: Annotated[tuple[Count, ...], Meta(max_length=2)] = ()
    tuning: DistillationRecipe = DistillationRecipe()


class ProjectionRecipe(_Section, frozen=True):
    size: Count = 12
    ordinary: Amount = 0.2
    conversation: Amount = 0.3
    between_speakers: Amount = 1.0  # how far their differences count as noise too
    shrinkage: Positive = 6.0
    style: Amount = 0.0  # the scale of further features, that tell the kinds of speech apart


class CallerRecipe(_Section, frozen=True):
    """Speakers who are made from the sides of real conversations."""

    share: Share = 0.5
    strength: tuple[Amount, Amount] = (0.4, 1.1)
    calm: Share = 0.55
    steady: Share = 0.04
    one_change: Share = 0.25
    change_chance: tuple[Share, Share] = (0.1, 0.4)
    calm_start: Share = 0.9
    liveliness: tuple[Amount, Amount] = (0.8, 1.4)
    steady_strength: Amount = 1.3
    manner: Amount = 0.7
    wander: Amount = 0.3


class DialogueRecipe(_Section, frozen=True):
    callers: CallerRecipe = CallerRecipe()
    priors: dict[str, Positive] = {}  # of the labels, for all but actors; 1 if left out
    transplants: Share = 0.6
    strength: tuple[Amount, Amount] = (0.3, 1.0)
    calm: Share = 0.13
    steady: Share = 0.15
    one_change: Share = 0.15
    change_chance: tuple[Share, Share] = (0.15, 0.55)
    calm_start: Share = 0.25
    plain_start: Share = 0.0
    baseline_jitter: Amount = 0.6
    liveliness: tuple[Amount, Amount] = (0.8, 1.5)
    steady_strength: Amount = 0.8
    manner: Amount = 0.1
    handovers: Share = 0.0
    blend: Amount = 0.15


class Variant(_Section, frozen=True):
    """Which of the paper's DialogueRNNs a cell is."""

    listener: bool = False
    bidirectional: bool = False
    attention: bool = False
    party_state: bool = True
    emotion_gru: bool = True
    recurrent: bool = True  # without it, no GRU reaches the output

    @property
    def looks_ahead(self) -> bool:
        return self.bidirectional or self.attention


class CellRecipe(_Section, frozen=True):
    width: Count = 32
    party_state: bool = True
    recurrent: bool = True
    steps: Count = 1000
    rate: Positive = 5e-3


class ScriptRecipe(_Section, frozen=True):
    """How the cell learns words. Shares are of dialogues, or of their speakers."""

    steps: Count = 1000
    rate: Positive = 5e-3
    typed: Share = 0.3
    lingering: tuple[Share, Share] = (0.15, 0.65)
    misread: Share = 0.05
    expressive: Share = 0.5
    strength: tuple[Amount, Amount] = (0.3, 1.2)
    manner: Amount = 1.0
    animated: Share = 0.5
    animation: Amount = 0.8
    excitable: Share = 0.4
    excitement: Amount = 1.0
    shouting: Share = 0.07
    shout_strength: tuple[Amount, Amount] = (1.1, 1.6)
    plain: Amount = 0.5


class CalibrationRecipe(_Section, frozen=True):
    ordinary_neutral: Share = 0.95
    bias: dict[str, Annotated[float, Meta(ge=-10, le=10)]] = {}  # by label, in log odds
    caution: Amount = 0.0  # a bias against the most negative label, in log odds


class SpeakerRecipe(_Section, frozen=True, tag_field="makes", tag="speakers"):
    data: DataRecipe
    spaces: EmbeddingSpaces
    leave_out: tuple[str, ...] = ()
    seed: Seed = 0
    hearings: Positive = 4.0  # segments of a speaker, times their clips to the power of 0.75
    raised: Share = 0.35  # of segments, whose pitch is raised
    through_a_channel: Share = 0.4  # of segments, which are augmented
    hidden: Count = 512
    size: Count = 96
    steps: Count = 2500


class FineTuningRecipe(_Section, frozen=True):
    encoder: str
    revision: str | None = None
    epochs: Count = 3
    batch: Count = 32
    rate: Positive = 1e-4
    frozen_layers: Annotated[int, Meta(ge=0)] = 1
    bfloat16: bool = False


class WordsRecipe(_Section, frozen=True, tag_field="makes", tag="words"):
    tuning: FineTuningRecipe
    comments: str
    comments_an_epoch: Count = 4000
    posts: str | None = None
    routine: str | None = None
    routine_an_epoch: Count = 1500
    fragments: Annotated[int, Meta(ge=0)] = 3000  # in each epoch
    ordinary: tuple[str, ...] = ()
    vocabulary: Count | None = None  # word pieces that are kept; all, if left out
    seed: Seed = 0


class VadRecipe(_Section, frozen=True, tag_field="makes", tag="vad"):
    wheel: str  # of `silero-vad`, in the data's folder
    sha256: str  # of the model inside it
    forget_bias: Annotated[float, Meta(ge=-100, le=0)] = 0.0  # on the LSTM's gate, in quiet frames


class BundleRecipe(_Section, frozen=True, tag_field="makes", tag="bundle"):
    name: str
    # Each label and its polarity. The first is the one that ordinary speech has.
    labels: Annotated[dict[str, Polarity], Meta(min_length=2)]
    data: DataRecipe
    seed: Seed = 0
    features: Literal["both", "encoder", "prosody"] = "both"
    encoder: EncoderRecipe = EncoderRecipe()
    projection: ProjectionRecipe = ProjectionRecipe()
    dialogues: DialogueRecipe = DialogueRecipe()
    cell: CellRecipe = CellRecipe()
    scripts: ScriptRecipe = ScriptRecipe()
    calibration: CalibrationRecipe = CalibrationRecipe()
    # Each label's arousal, which is 0 if left out. With none, the bundle gives no `arousal`.
    arousal: dict[str, Polarity] = {}
    # Each tone's shares of the labels. With none, the bundle takes no words.
    tones: dict[str, dict[str, Positive]] = {}


AnyRecipe = BundleRecipe | SpeakerRecipe | WordsRecipe | VadRecipe


def read_recipe(path: Path, changes: Sequence[str] = ()) -> AnyRecipe:
    """`changes` are lines of TOML, such as `cell.steps=200`, that override the file."""
    table = _read_table(path, _MAX_EXTENDS)
    for change in changes:
        table = _merge(table, _parse(change, f"--set {change}"))
    try:
        return msgspec.convert({"makes": "bundle"} | table, AnyRecipe)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}") from None


def _read_table(path: Path, depth: int) -> dict[str, Any]:
    table = _parse(read_text(path), str(path))
    if "extends" not in table:
        return table
    if not depth:
        raise InputError(f"{path}: recipes extend each other more than {_MAX_EXTENDS} deep")
    return _merge(_read_table(path.parent / str(table.pop("extends")), depth - 1), table)


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: {error}") from None


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections merge key by key; tables of labels or tones are replaced whole."""
    merged = base | changes
    for key, value in changes.items():
        if (
            isinstance(value, dict)
            and isinstance(base.get(key), dict)
            and key not in ("labels", "tones", "arousal", "priors", "bias")
        ):
            merged[key] = _merge(base[key], value)
    return merged
