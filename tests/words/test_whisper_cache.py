"""Damage to the converted Whisper, or to its download, is repaired."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from streamer.errors import BundleError
from streamer.words.whisper_files import REVISIONS, prepare_whisper

WIDTH = 64
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", "<|nospeech|>", "<|notimestamps|>"]
DAMAGE = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "one bit": lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "missing": None,
}


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """A Whisper of one layer and one head, with random weights."""
    shapes = {
        "encoder.conv1.weight": (WIDTH, 80, 3),
        "encoder.conv2.weight": (WIDTH, WIDTH, 3),
        "encoder.conv1.bias": (WIDTH,),
        "encoder.conv2.bias": (WIDTH,),
        "decoder.embed_tokens.weight": (1 + len(SPECIAL), WIDTH),
    }
    for side, attentions in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
        layer = f"{side}.layers.0"
        shapes[f"{side}.embed_positions.weight"] = (1500, WIDTH)
        norms = [f"{side}.", f"{layer}.final_", *(f"{layer}.{a}_attn_" for a in attentions)]
        shapes |= {f"{n}layer_norm.{part}": (WIDTH,) for n in norms for part in ("weight", "bias")}
        linear = [f"{a}_attn.{part}_proj" for a in attentions for part in ("q", "k", "v", "out")]
        shapes |= {f"{layer}.{name}.weight": (WIDTH, WIDTH) for name in ("fc1", "fc2", *linear)}
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("checkpoint")
    weights = {name: rng.normal(0, 0.1, shape).astype("f") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({"word": 0}, "word"))
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "generation_config.json").write_text('{"max_length": 448}')
    return folder


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def spoil(path, damage):
    """As a failing disk would: the file's time stays the same."""
    if DAMAGE[damage] is None:
        path.unlink()
        return
    before = path.stat()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("damage", DAMAGE)
def test_any_damaged_file_of_the_converted_model_is_rebuilt(checkpoint, caplog, damage):
    intact = contents(folder := prepare_whisper(checkpoint))
    for name in intact:
        spoil(folder / name, damage)
        assert contents(prepare_whisper(checkpoint)) == intact
    assert caplog.text.count("is damaged; rebuilding") == len(intact) == 8
    assert list(folder.parent.iterdir()) == [folder]


def test_an_intact_model_is_not_written_again(checkpoint):
    def identities():
        return {path: path.stat().st_ino for path in prepare_whisper(checkpoint).iterdir()}

    assert identities() == identities()


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "generation_config.json"])
def test_a_damaged_folder_of_one_s_own_is_named_and_not_kept(checkpoint, tmp_path, name):
    spoil(shutil.copytree(checkpoint, tmp_path / "own") / name, "truncated")
    with pytest.raises(BundleError, match="own' cannot be read"):
        prepare_whisper(tmp_path / "own")
    assert not list((tmp_path / "cache" / "erc-stream").iterdir())


def etag(name, data):
    if name.endswith(".json"):
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def hub(checkpoint):
    """A local hub that serves the checkpoint under any name, and notes what is downloaded."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            data = server.files[name := self.path.rpartition("/")[2]]
            self.send_response(200)
            self.send_header("X-Repo-Commit", REVISIONS["tiny"])
            self.send_header("ETag", etag(name, data))
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()

        def do_GET(self):
            if (name := self.path.rpartition("/")[2]) not in server.files:
                return self.send_error(404)
            self.do_HEAD()
            server.downloads.append(name)
            return self.wfile.write(server.files[name])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.downloads = contents(checkpoint), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


PREPARE = """
import json, sys
from streamer.words import whisper_files
whisper_files._ETAGS["tiny"] = json.loads(sys.argv[1])
print(whisper_files.prepare_whisper("tiny"))
"""


def test_a_damaged_download_is_fetched_again(hub, tmp_path):
    names = sorted(hub.files, key=lambda name: (name.endswith("tensors"), name))
    etags = json.dumps([etag(name, hub.files[name]) for name in names])
    env = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "NO_PROXY": "127.0.0.1",
    }

    def convert_afresh():
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        hub.downloads.clear()
        command = [sys.executable, "-c", PREPARE, etags]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        return [*map(contents, (tmp_path / "cache").glob("*/whisper*"))] or result.stderr

    intact = convert_afresh()
    assert hub.downloads == names, intact
    assert (convert_afresh(), hub.downloads) == (intact, [])
    (snapshot,) = (tmp_path / "hub").glob("*/snapshots/*")
    for name, damage in zip(names, ("missing", "truncated", "one bit"), strict=True):
        spoil((snapshot / name).resolve(), damage)
    assert (convert_afresh(), hub.downloads) == (intact, names)

    (snapshot / names[0]).unlink()
    hub.files[names[0]] = b"<html>Please sign in to this network</html>"
    assert "the download has the wrong checksum" in convert_afresh()
