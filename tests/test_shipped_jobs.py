"""The jobs in user_scripts/ are the first that people read and run."""

import json

import jsonschema_rs
import pytest
from ruamel.yaml import YAML

from pointsmith.jobs.json_schema import job_schema
from pointsmith.jobs.loader import load_job
from tests.support.project import ROOT

JOBS = sorted((ROOT / "user_scripts").glob("*/job.yaml"))


def test_they_pass_their_samples_which_reach_every_line(project):
    result = project.cli("test", ROOT / "user_scripts", "--coverage")
    for job in JOBS:
        assert f"passed {ROOT / 'samples' / job.parent.name}/" in result.stdout
    assert "lines reached" in result.stdout and "\n  " not in result.stdout


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.parent.name)
def test_each_loads_with_its_source_and_pleases_an_editor(job):
    assert load_job(job).sinks
    jsonschema_rs.validate(job_schema(warn=pytest.fail), json.loads(json.dumps(YAML(typ="safe").load(job))))
