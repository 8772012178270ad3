"""What a tool that edits jobs needs: trials of unsaved texts, test cases, and drafts of jobs. It writes no file.

job = EditedJob(job_file, {script: unsaved_text})
remarks = job.try_messages([Batch(payloads=[b'{"v": 1}'], origin="pasted")], outcomes.append)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointsmith.authoring.drafts import draft_process
    from pointsmith.authoring.notes import literal
    from pointsmith.authoring.shapes.entries import default_paths, table_names
    from pointsmith.authoring.shapes.job import table_text, tables_job_text
    from pointsmith.authoring.shapes.tree import KeyPath, Shape, ShapeNode, path_text
    from pointsmith.library.editing.settings import check_settings, read_settings
    from pointsmith.library.editing.trials import EditedJob, Stopper, draft_job
    from pointsmith.scripting.quality import Quality
    from pointsmith.testing.cases import Case

__all__ = [
    "Case", "EditedJob", "KeyPath", "Quality", "Shape", "ShapeNode", "Stopper", "check_settings", "default_paths",
    "draft_job", "draft_process", "literal", "path_text", "read_settings", "table_names", "table_text",
    "tables_job_text",
]  # fmt: skip

# Each name is imported on first use, so that profiling messages loads neither the engine nor Arrow.
_MODULES = {
    "authoring.drafts": ("draft_process",),
    "authoring.notes": ("literal",),
    "authoring.shapes.entries": ("default_paths", "table_names"),
    "authoring.shapes.job": ("table_text", "tables_job_text"),
    "authoring.shapes.tree": ("KeyPath", "Shape", "ShapeNode", "path_text"),
    "library.editing.settings": ("check_settings", "read_settings"),
    "library.editing.trials": ("EditedJob", "Stopper", "draft_job"),
    "scripting.quality": ("Quality",),
    "testing.cases": ("Case",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"pointsmith.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
