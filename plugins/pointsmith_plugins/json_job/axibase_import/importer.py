"""Makes a job of each configuration of each exported job."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from pointsmith import Imported, Importer, JobError
from pointsmith_plugins.json_job.axibase_import.export import Block, read_jobs
from pointsmith_plugins.json_job.axibase_import.imported_job import ImportedJob
from pointsmith_plugins.json_job.axibase_import.json_source import json_source
from pointsmith_plugins.json_job.axibase_import.kafka_source import kafka_source
from pointsmith_plugins.json_job.axibase_import.mappings import mapping_process

_JSON, _KAFKA = "JsonJobConfig", "KafkaJobConfig"


class AxibaseImporter(Importer):
    def convert(self, file: Path, options: Mapping[str, str]) -> list[Imported]:
        jobs: list[Imported] = []
        left_out = []
        for element in read_jobs(file):
            job = Block(element)
            name, configurations = job.text("name") or file.stem, element.findall("configurations/*")
            if job.kind not in (_JSON, _KAFKA):
                left_out.append(f"The job {name!r} is a {job.kind}. Only JSON and Kafka jobs are converted.")
                continue
            if not configurations:
                left_out.append(f"The job {name!r} has no configuration, so there is nothing to convert.")
            for configuration in configurations:
                own_name = configuration.findtext("name", "").strip()
                imported = ImportedJob(f"{name}-{own_name}" if len(configurations) > 1 else name, {})
                try:
                    _fill(imported, element, configuration)
                except ValueError as error:
                    raise JobError(f"{file}, job {name!r}, configuration {own_name!r}: {error}.") from None
                jobs.append(imported)
        if jobs:
            jobs[0].notes += left_out
        elif left_out:
            raise JobError(f"{file}: {' '.join(left_out)}")
        return jobs


def _fill(imported: ImportedJob, job_element: Element, configuration_element: Element) -> None:
    job, configuration = Block(job_element), Block(configuration_element)
    job.ignore("name", "jobType", "configurations")
    configuration.ignore("name")
    if job.kind == _KAFKA:
        source = kafka_source(configuration, job.block("consumerConfiguration"), imported)
    else:
        texts = (each.text or "" for each in configuration_element.iterfind("settings//*"))
        source = json_source(configuration, imported, maps_items=any(re.search(r"\$\{.*\bITEM\b", t) for t in texts))
    imported.job["source"] = source
    if configuration.text("messageFormat") == "NETWORK":
        configuration.ignore("settings")
        imported.job["process"] = {"type": "commands"}
    else:
        imported.job["process"] = mapping_process(configuration, job.pairs("defaultTags"), imported)
    if source["type"] == "http" or source.get("ignore_unchanged") is False:
        imported.job["on_duplicate"] = "replace"  # As in ATSD, where a poll that overlaps the last one overwrites it.
    if schedule := _schedule(job, imported, listens=source.get("listen", False)):
        imported.job["schedule"] = schedule
    imported.notes.append(_sink_note(configuration, is_kafka=job.kind == _KAFKA))
    if unread := list(dict.fromkeys([*job.unread(), *configuration.unread()])):
        imported.notes.append(f"These settings have no counterpart, and were left out: {', '.join(unread)}.")


def _schedule(job: Block, imported: ImportedJob, *, listens: bool) -> str | dict[str, Any]:
    cron = job.text("cronExpression")
    cron = "" if listens else cron
    if any(character.isdigit() for character in "".join(cron.split()[5:6])):
        imported.notes.append(
            "The schedule numbers its weekdays, and 1 is Sunday, as in Quartz. Axibase's manual calls 1 Monday: "
            "write MON, TUE... to be sure."
        )
    if job.text("enabled") != "false":
        return cron
    imported.notes.append("The job was disabled, so `serve` leaves it alone. Remove `enabled: false` to start it.")
    return {"cron": cron, "enabled": False} if cron else {"enabled": False}


def _sink_note(configuration: Block, *, is_kafka: bool) -> str:
    options = f"ignore_invalid: {str(configuration.flag('ignoreInvalidCommands')).lower()}"
    if is_kafka:
        options += f", commit: {str(configuration.flag('syncCommit')).lower()}"
    if size := configuration.number("batchSize"):
        options += f", batch_size: {size!r}"
    return (
        "The export does not name its database, so records go to the store. For ATSD, add: "
        f'sinks: [{{type: atsd, url: "https://...:8443", {options}}}]'
    )
