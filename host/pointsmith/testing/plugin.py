"""The pytest plugin. Every pytest run on the machine loads it, so it imports nothing more until it meets a job."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pointsmith.testing.fixture import Runner

EVERY_JOB = pytest.StashKey[bool]()
"""Set by `pointsmith test`, where a job.yaml cannot be some other tool's."""

_BLOCKS = [re.compile(rb'^(?:\xef\xbb\xbf)?(?:%b|\s*"%b") *:' % (key, key), re.M) for key in (b"source", b"process")]


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """A source may be called `build` or `dist`, which pytest would pass over."""
    is_passed_over = collection_path.name in config.getini("norecursedirs")
    return False if is_passed_over and collection_path.parent.name in ("user_scripts", "samples") else None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if _is_job(file_path, parent):
        from pointsmith.testing.collection import JobFile

        return JobFile.from_parent(parent, path=file_path)
    if "samples" in file_path.parts:
        for folder in file_path.parents:
            if folder.name == "samples" and (jobs := folder.with_name("user_scripts")).is_dir():
                # As a rule the jobs are collected, and bring their samples.
                if any(map(parent.session.isinitpath, (jobs, *jobs.parents))):
                    return None
                from pointsmith.testing.collection import SampleFile

                return SampleFile.from_parent(parent, path=file_path, jobs=jobs)
    return None


def _is_job(file: Path, parent: pytest.Collector) -> bool:
    if file.suffix not in (".yaml", ".yml") or file.name.endswith(".meta.yaml"):
        return False
    if file.stem != "job" and not parent.session.isinitpath(file):
        return False
    if parent.config.stash.get(EVERY_JOB, False) or file.parent.parent.name == "user_scripts":
        return True
    try:
        text = file.read_bytes()
    except OSError:
        return False
    return all(block.search(text) for block in _BLOCKS)


@pytest.fixture(name="pointsmith")
def pointsmith_fixture(request: pytest.FixtureRequest) -> "Runner":
    """Runs a job or a script on messages: `pointsmith.run("user_scripts/pumps", {"rpm": 1}).values`."""
    from pointsmith.testing.fixture import Runner

    return Runner(request.config.rootpath)
