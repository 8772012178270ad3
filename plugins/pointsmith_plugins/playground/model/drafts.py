"""Unsaved edits as the browser keeps them, so that they outlast the server."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from pointsmith import PointsmithError
from pointsmith_plugins.playground.model.files import OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages


class _KeptFile(BaseModel):
    path: Path
    text: str
    digest: str


class Draft(BaseModel):
    job_file: Path
    is_new: bool
    files: list[_KeptFile]
    message: str | None = None
    topic: str = ""

    @classmethod
    def read(cls, text: str) -> "Draft":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            raise PointsmithError("The kept edits cannot be read. Another tab may have restored them.") from None

    @property
    def messages(self) -> Messages | None:
        return None if self.message is None else Messages(self.message, self.topic)

    def job(self, folder: ProjectFolder) -> OpenJob:
        if self.is_new:
            return OpenJob.new(folder, {file.path.name: file.text for file in self.files})
        if not folder.holds(self.job_file.parent):
            raise PointsmithError(f"The kept edits are to {self.job_file}, which is outside {folder.path}.")
        job = OpenJob(OpenFile(self.job_file))
        for kept in self.files:
            if file := job.file_at(kept.path) or (folder.holds(kept.path) and job.add(OpenFile(kept.path))):
                file.restore(kept.text, kept.digest)
        job.discover()
        return job
