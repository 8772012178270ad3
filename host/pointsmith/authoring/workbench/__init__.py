"""All that an editor of jobs needs of the host, with nothing of its looks. The playground is built on it.

folder = Folder(path)                            # the only way to write, and only inside
draft = Draft(OpenFile(folder.jobs()[0]))        # a job's files, with their unsaved texts
Attempt(draft, Messages('{"a": 1}')).run()       # records, problems and output
folder.save(draft.edited)
"""

from pointsmith.authoring.drafts import draft_process
from pointsmith.authoring.workbench.cases import (
    Verdict,
    check_samples,
    first_sample,
    new_case,
    sample_messages,
    samples,
)
from pointsmith.authoring.workbench.draft import Draft
from pointsmith.authoring.workbench.folder import ChangedOnDisk, Folder, OpenFile
from pointsmith.authoring.workbench.messages import Messages
from pointsmith.authoring.workbench.outline import Value
from pointsmith.authoring.workbench.preview import Attempt, Preview, Problem, Table, warm_up
from pointsmith.authoring.workbench.stopping import Stopper
from pointsmith.authoring.workbench.stored import Chart, JobStanding, Stored
from pointsmith.authoring.workbench.tables import TableOffer
from pointsmith.jobs.job import Processing

__all__ = [
    "Attempt",
    "ChangedOnDisk",
    "Chart",
    "Draft",
    "Folder",
    "JobStanding",
    "Messages",
    "OpenFile",
    "Preview",
    "Problem",
    "Processing",
    "Stopper",
    "Stored",
    "Table",
    "TableOffer",
    "Value",
    "Verdict",
    "check_samples",
    "draft_process",
    "first_sample",
    "new_case",
    "sample_messages",
    "samples",
    "warm_up",
]
