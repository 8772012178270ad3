"""The three jobs. They have one script and the same three sinks."""

import json

JOBS = ("files", "kafka", "mqtt")
SECRET = "campaign-pass-phrase"
BAD_EVERY = 50
MODULUS = 1_000_000_007

# The chain depends on every message and on their order. The clock differs if anything is computed twice.
_SCRIPT = f"""\
from datetime import datetime

number = input.Json.Value("id", int)
count = app.State["count"] = app.State.get("count", 0) + 1
chain = app.State["chain"] = (app.State.get("chain", 0) * 31 + number) % {MODULUS}
if number % {BAD_EVERY} == 0:
    app.Reject("this one is bad, after its change of state")
clock = int(datetime.now().timestamp() * 1e6)
app.WritePoint("clock", clock, tags={{"count": count}})
app.WriteRow(app.Params["table"], {{"id": number, "n": count, "chain": chain, "clock": clock, "version": VERSION}})
"""


def write_jobs(folder, sources, postgres_port, lake):
    dsn = f"postgresql://postgres:${{ENV.CAMPAIGN_PASSWORD}}@127.0.0.1:{postgres_port}/postgres"
    for name, source in sources.items():
        (folder / name).mkdir(parents=True)
        job = {
            "source": source,
            "process": {"script": "parser.py"},
            "params": {"table": f"{name}_rows"},
            "sinks": [{"type": "store"}, {"type": "postgres", "dsn": dsn}, {"type": "delta", "path": str(lake / name)}],
            "commit_interval": "300ms",
        }
        schedule = {"schedule": "1s"} if name == "files" else {}
        (folder / name / "job.yaml").write_text(json.dumps(job | schedule))
        write_script(folder / name, 0)


def write_script(job, version):
    draft = job / "parser.draft"
    draft.write_text(_SCRIPT.replace("VERSION", str(version)))
    draft.replace(job / "parser.py")
