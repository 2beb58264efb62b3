"""Fetch a Whisper checkpoint, and convert it once."""

import hashlib
import logging
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np

from streamer.errors import BundleError, NetworkError
from streamer.inference import open_network
from streamer.words import whisper

REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}
_WEIGHTS = "model.safetensors"
_SOURCES = (whisper.GENERATION, whisper.TOKENIZER, _WEIGHTS)
_LAYOUT = 1  # raise it when the converted files change

log = logging.getLogger(__name__)


def prepare_whisper(name: str | Path) -> Path:
    """The folder of the converted model. Only the first use of a size needs the network."""
    if name in REVISIONS:
        key = f"{name}-{REVISIONS[str(name)][:12]}"
    elif all(Path(name, source).is_file() for source in _SOURCES):
        weights = Path(name, _WEIGHTS).resolve()
        key = hashlib.sha256(f"{weights} {weights.stat().st_mtime_ns}".encode()).hexdigest()[:16]
    else:
        raise BundleError(
            f"Whisper {str(name)!r}: not one of {', '.join(REVISIONS)}, nor a folder with "
            f"{', '.join(_SOURCES)}"
        )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "erc-stream")
    if (folder := cache / f"whisper{_LAYOUT}-{key}").is_dir():
        return folder
    source = _fetch(str(name)) if name in REVISIONS else Path(name)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _convert(source, whole := Path(scratch, "whisper"))
            whole.rename(folder)
    except OSError as error:
        if not folder.is_dir():  # or another process was quicker
            raise NetworkError(f"cannot keep Whisper in {cache}: {error.strerror}") from None
    except Exception as error:  # the readers' errors share no narrower base
        raise BundleError(f"Whisper {str(name)!r} cannot be read: {error!r}") from None
    return folder


def _fetch(size: str) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub import try_to_load_from_cache as cached

    repository, revision = f"openai/whisper-{size}", REVISIONS[size]
    try:
        if not all(cached(repository, name, revision=revision) for name in _SOURCES):
            # Asked once, since a download would go on trying for half a minute with no network.
            get_hf_file_metadata(hf_hub_url(repository, _SOURCES[0], revision=revision))
            log.info("fetching Whisper %s from Hugging Face, this once", size)
        paths = [hf_hub_download(repository, name, revision=revision) for name in _SOURCES]
    except Exception as error:  # they depend on the hub's HTTP library
        raise NetworkError(f"cannot fetch Whisper {size} ({type(error).__name__})") from None
    return Path(paths[0]).parent


def _convert(source: Path, target: Path) -> None:
    import onnx
    from safetensors.numpy import load_file

    from streamer.words.whisper_graphs import build_decoder, build_encoder

    weights = {key.removeprefix("model."): w for key, w in load_file(source / _WEIGHTS).items()}
    target.mkdir()
    onnx.save(build_encoder(weights), target / whisper.ENCODER)
    onnx.save(build_decoder(weights), target / whisper.DECODER)
    np.save(target / whisper.EMBEDDINGS, weights["decoder.embed_tokens.weight"].astype(np.float16))
    for name in (whisper.TOKENIZER, whisper.GENERATION):
        shutil.copyfile(source / name, target / name)

    # A moment of hiss sets the level against which the rest of the window is silent.
    hiss = np.random.default_rng(0).normal(0, 0.3, 1600).astype(np.float32)
    bands = weights["encoder.conv1.weight"].shape[1]
    mel = whisper.log_mel(hiss, bands, whisper.WINDOW_FRAMES)
    heard = open_network(str(target / whisper.ENCODER)).run(None, {"mel": mel})
    stride = whisper.WINDOW_FRAMES // 2 // whisper.SILENT_FRAMES
    np.savez(
        target / whisper.TABLES,
        bands=bands,
        positions=weights["decoder.embed_positions.weight"].astype(np.float32),
        keys=np.stack(heard[::2])[..., stride // 2 :: stride],
        values=np.stack(heard[1::2])[:, :, stride // 2 :: stride],
    )
