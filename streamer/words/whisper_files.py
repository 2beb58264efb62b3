"""Fetch a Whisper checkpoint, convert it once, and rebuild whatever is found damaged."""

import hashlib
import logging
import os
import shutil
import tempfile
import zlib
from pathlib import Path

import numpy as np

from streamer.errors import BundleError, NetworkError
from streamer.words import whisper
from streamer.words.whisper_encoder import save_silence

REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "medium": "abdf7c39ab9d0397620ccaea8974cc764cd0953e",
    "large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
}
_WEIGHTS = "model.safetensors"
_SOURCES = (whisper.GENERATION, whisper.TOKENIZER, _WEIGHTS)
# How the hub's checksums (ETags) of those three files begin, at each revision.
_ETAGS = {
    "tiny": ("4b26dd66b8f7bca3", "1e95340ff836fad1", "7ebd0e69e78190ff"),
    "base": ("38eda87a0b22fdb8", "1e95340ff836fad1", "07cadb9f25677c8d"),
    "small": ("d3823179a367fa91", "1e95340ff836fad1", "1d7734884874f1a1"),
    "medium": ("dda8239f83dec12c", "1e95340ff836fad1", "62f73550fa6db24b"),
    "large-v3-turbo": ("cbe752958dc3e467", "17456db595adc78a", "542566a422ae4f3f"),
}
_CONVERTED = (
    whisper.ENCODER,
    whisper.DECODER,
    whisper.EMBEDDINGS,
    whisper.POSITIONS,
    whisper.SILENCE,
    whisper.TOKENIZER,
    whisper.GENERATION,
)
_CHECKSUMS = "checksums.txt"
_LAYOUT = 3  # raise it when the converted files change

log = logging.getLogger(__name__)


def prepare_whisper(name: str | Path) -> Path:
    """The converted model's folder, checked. Only the first use of a size needs the network."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "erc-stream")
    if _is_intact(folder := cache / f"whisper{_LAYOUT}-{_cache_key(name)}"):
        return folder
    if os.access(folder, os.F_OK):
        log.warning("the copy of Whisper in %s is damaged; rebuilding it", folder)
    source = _fetch(str(name)) if name in REVISIONS else Path(name)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, ignore_cleanup_errors=True) as scratch:
            _convert(source, built := Path(scratch))
            whisper.Whisper(built)  # so that a fault in the source is not kept
            (built / _CHECKSUMS).write_bytes(_checksums(built))
            # File by file, since another process may be reading the folder, or doing the same.
            folder.mkdir(exist_ok=True)
            for file in (*_CONVERTED, _CHECKSUMS):
                (built / file).replace(folder / file)
    except OSError as error:
        if not _is_intact(folder):  # or another process was quicker
            raise NetworkError(f"cannot keep Whisper in {cache}: {error.strerror}") from None
    except Exception as error:  # the readers' errors share no narrower base
        raise BundleError(f"Whisper {str(name)!r} cannot be read: {error!r}") from None
    return folder


def _cache_key(name: str | Path) -> str:
    if name in REVISIONS:
        return f"{name}-{REVISIONS[str(name)][:12]}"
    paths = [Path(name, source).resolve() for source in _SOURCES]
    if not all(path.is_file() for path in paths):
        raise BundleError(
            f"Whisper {str(name)!r}: not one of {', '.join(REVISIONS)}, nor a folder with "
            f"{', '.join(_SOURCES)}"
        )
    versions = [(path, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(ascii(versions).encode()).hexdigest()[:16]


def _is_intact(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums(folder)
    except OSError:
        return False


def _checksums(folder: Path) -> bytes:
    """Each file's CRC-32, which is quick enough to take at every start."""
    lines = []
    for name in _CONVERTED:
        checksum = 0
        with (folder / name).open("rb") as file:
            while piece := file.read(1 << 18):
                checksum = zlib.crc32(piece, checksum)
        lines.append(f"{checksum:08x} {name}\n")
    return "".join(lines).encode()


def _fetch(size: str) -> Path:
    """The folder of the checkpoint in the hub's cache, with any missing or damaged file fetched."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub import try_to_load_from_cache as cached

    repository, revision = f"openai/whisper-{size}", REVISIONS[size]
    etags = dict(zip(_SOURCES, _ETAGS[size], strict=True))
    found = {name: cached(repository, name, revision=revision) for name in _SOURCES}
    paths = {name: Path(path) for name, path in found.items() if isinstance(path, str)}
    if wanted := [n for n in _SOURCES if n not in paths or not _has_etag(paths[n], etags[n])]:
        try:
            # Asked once, since a download would go on trying for half a minute with no network.
            get_hf_file_metadata(hf_hub_url(repository, wanted[0], revision=revision))
            log.info("fetching Whisper %s from Hugging Face, this once", size)
            for name in wanted:
                path = hf_hub_download(repository, name, revision=revision, force_download=True)
                paths[name] = Path(path)
        except Exception as error:  # they depend on the hub's HTTP library
            raise NetworkError(f"cannot fetch Whisper {size} ({type(error).__name__})") from None
    if not all(_has_etag(paths[name], etags[name]) for name in wanted):
        raise NetworkError(f"cannot fetch Whisper {size} (the download has the wrong checksum)")
    return paths[_WEIGHTS].parent


def _has_etag(path: Path, etag: str) -> bool:
    """The hub names a large file by its SHA-256, and a small one by its Git object id."""
    try:
        with path.open("rb") as file:
            if path.name == _WEIGHTS:
                digest = hashlib.file_digest(file, "sha256")
            else:
                data = file.read()
                digest = hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False)
    except OSError:
        return False
    return digest.hexdigest().startswith(etag)


def _convert(source: Path, target: Path) -> None:
    import onnx
    from safetensors.numpy import load_file

    from streamer.words.whisper_graphs import build_decoder, build_encoder

    weights = {key.removeprefix("model."): w for key, w in load_file(source / _WEIGHTS).items()}
    onnx.save(build_encoder(weights), target / whisper.ENCODER)
    onnx.save(build_decoder(weights), target / whisper.DECODER)
    np.save(target / whisper.EMBEDDINGS, weights["decoder.embed_tokens.weight"].astype(np.float16))
    for name in (whisper.TOKENIZER, whisper.GENERATION):
        shutil.copyfile(source / name, target / name)
    np.save(
        target / whisper.POSITIONS, weights["decoder.embed_positions.weight"].astype(np.float32)
    )
    width, bands, _ = weights["encoder.conv1.weight"].shape
    save_silence(target / whisper.ENCODER, target / whisper.SILENCE, bands, width)
