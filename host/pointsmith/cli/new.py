from pathlib import Path
from typing import Annotated

import typer

from pointsmith.base.errors import JobError

Each = Annotated[
    str | None, typer.Option(metavar="POINTER", help='The array whose elements are the messages; "" is the root.')
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's encoding. Default: UTF-8, or its BOM's.")
]


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The source's name.")],
    file: Annotated[
        Path, typer.Option("--from", metavar="FILE", exists=True, dir_okay=False, help="A file of its messages.")
    ],
    each: Each = None,
    whole: Annotated[bool, typer.Option("--whole", help="Never take an array's elements for the messages.")] = False,
    encoding: Encoding = None,
) -> None:
    """Make user_scripts/NAME/ and samples/NAME/ from a file of messages."""
    import os

    from pointsmith.authoring.advice import Adviser
    from pointsmith.authoring.drafts import draft_source
    from pointsmith.authoring.reading import framing_of
    from pointsmith.authoring.scaffold import source_folders, write_source
    from pointsmith.cli.console import say, summarize
    from pointsmith.cli.remarks import advise, warn
    from pointsmith.engine.report import Summary
    from pointsmith.jobs.paths import literal_pattern

    if whole and each is not None:
        raise JobError("--whole and --each contradict each other. Give one.")
    if not file.is_file():
        raise JobError(f"{file} is not a regular file, and the job has to read it again. Save the messages in one.")
    folder, samples = source_folders(Path(), name)
    draft = draft_source(file, framing_of(each=each, encoding=encoding), split=not whole)
    path = os.path.abspath(file)
    path = os.path.relpath(path, folder) if Path(path).is_relative_to(Path.cwd()) else path
    files, result = write_source(
        Path(),
        name,
        parser=draft.process.parser,
        schema=draft.process.schema,
        sample=draft.sample,
        sample_name=draft.sample_name,
        source={"path": literal_pattern(path), **draft.framing.model_dump(mode="json", exclude_defaults=True)},
    )
    typer.echo("\n".join(map(str, files)))
    for note in draft.notes:
        say(note)
    summary, adviser = Summary(), Adviser()
    for outcome in result.outcomes:
        summary.add(outcome)
        for reject in outcome.rejects:
            say(f"The test expects a reject at {reject.origin} ({reject.stage}): {reject.reason}")
        advise(outcome, adviser)
    warn(adviser.closing_warnings())
    summarize(str(samples), summary, verb="expected")
    say(f"Next: edit {folder / 'parser.py'}, and see its points with `pointsmith try {folder}`.")
