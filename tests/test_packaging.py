"""A dependency's next major release must not break a fresh install."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]


def requirements(*extras):
    lines = PYPROJECT["project"]["dependencies"] + [r for extra in extras for r in EXTRAS[extra]]
    return [each for each in map(Requirement, lines) if each.name != "erc-stream"]


def test_every_dependency_has_an_upper_bound():
    every = [*requirements(*EXTRAS), *map(Requirement, PYPROJECT["build-system"]["requires"])]
    assert [r.name for r in every if "<" not in {each.operator for each in r.specifier}] == []


@pytest.mark.parametrize(
    ("lock", "extra"),
    [("requirements.lock", extra) for extra in ("evaluate", "lint", "test", "train")]
    + [(".ci/agents.lock", extra) for extra in ("livekit", "pipecat", "test")],
)
def test_the_lock_file_fits_the_dependencies(lock, extra):
    lines = (ROOT / lock).read_text().splitlines()
    pins = [Requirement(line) for line in lines if line[:1].isalnum()]
    for wanted in requirements(extra):
        own = [pin for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert own, f"{wanted.name} is not locked"
        assert all(next(iter(pin.specifier)).version in wanted.specifier for pin in own)
