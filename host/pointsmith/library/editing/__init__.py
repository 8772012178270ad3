"""What a tool that edits jobs needs: trials of unsaved texts, test cases, and drafts of jobs. It writes no file.

job = EditedJob(job_file, {script: unsaved_text})
remarks = job.try_messages([Batch(payloads=[b'{"v": 1}'], origin="pasted")], outcomes.append)
"""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.authoring.drafts import draft_process
    from pointsmith.authoring.notes import literal
    from pointsmith.authoring.script_api import ApiName, script_api
    from pointsmith.authoring.shapes.entries import default_paths, table_names
    from pointsmith.authoring.shapes.job import table_text, tables_job_text
    from pointsmith.authoring.shapes.tree import KeyPath, Shape, ShapeNode, path_text
    from pointsmith.library.editing.settings import check_settings, read_settings
    from pointsmith.library.editing.trials import EditedJob, Stopper, draft_job
    from pointsmith.reading.framing import Framing, read_batches
    from pointsmith.scripting.quality import Quality
    from pointsmith.testing.cases import Case
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "ApiName", "Case", "EditedJob", "Framing", "KeyPath", "Quality", "Shape", "ShapeNode", "Stopper", "check_settings",
    "default_paths", "draft_job", "draft_process", "literal", "path_text", "read_batches", "read_settings",
    "script_api", "table_names", "table_text", "tables_job_text",
]  # fmt: skip
