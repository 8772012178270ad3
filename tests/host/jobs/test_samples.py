"""Any source can say how its samples are read."""

from pointsmith import Settings, Source, library
from pointsmith.reading.framing import Framing
from pointsmith.registry.loading import Registry


class Cutting(Source[Framing]):
    @classmethod
    def skips_sample(cls, setting, *, retained, empty):
        return f"retained from {setting('each')}" if retained else None


class OwnSettings(Settings):
    each: str


class Unrelated(Source[OwnSettings]):
    pass


def job_with(source, project, monkeypatch):
    get, names = Registry.get, Registry.names
    monkeypatch.setattr(Registry, "names", lambda self, kind: [*names(self, kind), *["acme"] * (kind == "sources")])
    monkeypatch.setattr(Registry, "get", lambda self, kind, name: source if name == "acme" else get(self, kind, name))
    project.write("a.json", {"all": [{"v": 1}, {"v": 2}]})
    return project.job(source={"type": "acme", "each": "/all"})


def test_a_source_with_framing_settings_has_its_samples_cut(project, monkeypatch):
    job = job_with(Cutting, project, monkeypatch)
    assert library.Trial(job, ["a.json"]).run()[0].read == 2
    assert library.process(job, {"v": 1}, retained=True).skipped == {"retained from /all": 1}


def test_a_setting_that_only_shares_a_name_cuts_nothing(project, monkeypatch):
    job = job_with(Unrelated, project, monkeypatch)
    assert library.Trial(job, ["a.json"]).run()[0].read == 1
    assert library.process(job, {"v": 1}, retained=True).values == {"v": 1}


def test_a_job_can_be_tried_without_its_sources_plugin(project):
    assert library.process(project.job(source={"type": "acme"}), {"v": 1}, retained=True).values == {"v": 1}
