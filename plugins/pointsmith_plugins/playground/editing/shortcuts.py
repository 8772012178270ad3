"""What a click on a value of the tree offers."""

from functools import partial

from nicegui import run

from pointsmith import PointsmithError
from pointsmith.library.editing import literal
from pointsmith_plugins.playground.dialogs import answers, dialog
from pointsmith_plugins.playground.editing.tree import Action
from pointsmith_plugins.playground.editing.workspace import Workspace
from pointsmith_plugins.playground.model import snippets
from pointsmith_plugins.playground.model.files import OpenFile
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.model.preview import PreviewRun
from pointsmith_plugins.playground.model.tables import TableProposal
from pointsmith_plugins.playground.widgets import box, grid, telling_errors, text

_ADD, _START = "Add to this job", "Start a job with it"


def actions_for(space: Workspace, value: JsonNode) -> list[Action]:
    steps, job, pane = value.steps, space.job, space.code
    parsers = job.named("script")
    script = pane.current if pane.current is not job.job_file else next(iter(parsers), None)
    in_array = any(isinstance(step, int) for step in steps)
    actions = []
    if script:
        expression, path = snippets.access_expression(steps), snippets.json_path(steps)
        actions.append(Action("code", "Insert expression", expression, partial(pane.insert, script, expression)))
        actions.append(Action("route", "Insert JSON Path", path, partial(pane.insert, script, literal(path))))
    if not script or "mapping" in job.kinds:
        path = snippets.json_path((*steps, 0) if value.kind == "array" else steps, every_item=True)
        actions.append(Action("route", "Insert JSON Path in job file", path, partial(_insert_path, space, path)))
    if parsers and steps:
        for every_item in [False, True] if in_array else [False]:
            pointer = snippets.exclusion(steps, every_item=every_item)
            label = "Add to ExcludePaths" + ", for every item" * every_item
            parser = script if script in parsers and script else parsers[0]
            actions.append(Action("visibility_off", label, pointer, partial(_exclude, space, parser, pointer)))
    if value.kind == "array":
        actions.append(Action("table", "Make a table", "a row for each item", partial(_offer_table, space, value)))
    return actions


def _insert_path(space: Workspace, path: str) -> None:
    with space.root, telling_errors():
        space.code.insert(space.job.job_file, snippets.yaml_path(path), over_setting="json_path")


def _exclude(space: Workspace, parser: OpenFile, pointer: str) -> None:
    with space.root, telling_errors():
        inherits = any("ExcludePaths" in init.text for init in space.job.named("init"))
        parser.text = snippets.with_exclusion(parser.text, pointer, inherits=inherits)
        space.code.select(parser)
        space.changed()


async def _offer_table(space: Workspace, array: JsonNode) -> None:
    with space.root, telling_errors():
        proposal = TableProposal.of(space.decoded(), array.steps, space.name)
        job = OpenJob.new(space.folder, {"job.yaml": proposal.as_job()})
        messages = space.message.messages.as_cut_by(space.framing)
        preview = await run.io_bound(PreviewRun(job, messages).run)
        if not preview.tables:
            raise PointsmithError(preview.problems[0].text if preview.problems else "This array gives no rows.")
        with dialog(f"The table {proposal.name}", "wide") as asking:
            text(f"A row for each {proposal.rows_from}, as `pointsmith crawl` would make it.", "dialog-text")
            with box("dialog-grid"):
                grid(next(iter(preview.tables.values())))
            text(proposal.entry.rstrip(), "dialog-code")
            answers(asking, [_START, _ADD] if "tables" in space.job.kinds else [_START])
        answer = await asking
        if answer == _ADD:
            space.job.job_file.text = proposal.added_to(space.job.job_file.text)
            space.changed()
        elif answer == _START and await space.may_leave():
            await space.open(job, messages)
