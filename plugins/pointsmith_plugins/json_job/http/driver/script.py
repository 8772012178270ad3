"""The `driver` block: browser steps, written in the job file or recorded with Selenium IDE."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, SecretStr, ValidationError, model_validator

from pointsmith import Duration, JobError, JobPath, Settings
from pointsmith.kit import did_you_mean, read_bytes
from pointsmith.kit.placeholders import Placeholders, Template

Command = Literal[
    "open",
    "click",
    "doubleClick",
    "mouseOver",
    "type",
    "sendKeys",
    "select",
    "check",
    "uncheck",
    "submit",
    "selectFrame",
    "selectWindow",
    "waitForElementPresent",
    "waitForElementVisible",
    "waitForElementNotVisible",
    "pause",
]
StepText = Annotated[Template, Placeholders("ITEM", "TIME", "DATE_ITEM", "FIELD")]

KEYS = {"KEY_ENTER": "Enter", "KEY_TAB": "Tab", "KEY_ESC": "Escape", "KEY_UP": "ArrowUp", "KEY_DOWN": "ArrowDown"}

# What the recorder notes besides the user's actions.
_INCIDENTAL = {"", "setWindowSize", "storeWindowHandle", "mouseOut", "mouseDown", "mouseUp", "close", "echo"}
_SCROLL = re.compile(r"window\.scrollTo\([\d., ]*\)")
_SAME_AS = {"clickAt": "click", "doubleClickAt": "doubleClick"}


class Step(Settings):
    """One action, in Selenium IDE's terms."""

    command: Command = Field(description="What to do.")
    target: StepText = Field(description="An address, or an element: id=, name=, linkText=, css= or xpath=.")
    value: StepText = Field(Template("", ()), description="The text to type, or the option to select.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command == "pause" and not re.fullmatch("[0-9]+", self.target.text):
            raise ValueError("the target of a pause is a number of milliseconds")
        return self


class Driver(Settings):
    """A browser script that ends in a download."""

    steps: list[Step] = Field([], description="The actions, after those of `recording`.")
    recording: JobPath | None = Field(None, description="A .side file that holds one test, saved by Selenium IDE.")
    variables: dict[str, SecretStr] = Field({}, description="Values for ${name} in the steps. They never show.")
    timeout: Duration = Field(60, gt=0, description="The longest that the script and its download may take.")
    encoding: str | None = Field(None, description="The downloaded file's encoding. Default: the source's.")
    browser: str | None = Field(None, description="The Chromium or Chrome program. Default: the first on PATH.")
    sandbox: bool = Field(True, description="False turns Chromium's sandbox off, as some containers need.")

    def script(self) -> list[Step]:
        """All the steps. Raises `JobError` if they cannot be played."""
        steps = [*(_recorded(self.recording) if self.recording else ()), *self.steps]
        if not steps:
            raise JobError("The `driver` has nothing to do. Give it `steps` or a `recording`.")
        known = [*self.variables, *KEYS]
        for step in steps:
            for name in map(".".join, step.target.fields + step.value.fields):
                if name not in known:
                    raise JobError(f"A step uses ${{{name}}}, which is not in `variables`.{did_you_mean(name, known)}")
        return steps


def _recorded(file: Path) -> list[Step]:
    try:
        tests = json.loads(read_bytes(file))["tests"]
        actions = [(action["command"], action["target"], action["value"]) for action in tests[0]["commands"]]
    except OSError as error:
        raise JobError(f"Cannot read the recording {file}: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError):
        raise JobError(f"{file} is not a Selenium IDE project with a test. Save it as .side, not as code.") from None
    if len(tests) > 1:
        raise JobError(f"{file} holds {len(tests)} tests. Keep only the one that downloads the file.")
    steps = []
    for number, (command, target, value) in enumerate(actions, 1):
        if command in _INCIDENTAL or command.startswith("//") or _SCROLL.fullmatch(target):
            continue
        if (command := _SAME_AS.get(command, command)) not in get_args(Command):
            raise JobError(f"{file}, step {number}: {command} is not one of {', '.join(get_args(Command))}.")
        if command == "selectWindow":  # Its target is a variable that the recorder made up.
            target = "first" if "${root}" in target else "new"
        try:
            steps.append(Step.model_validate({"command": command, "target": target or value, "value": value}))
        except ValidationError as error:
            raise JobError(f"{file}, step {number}: {error.errors()[0]['msg']}.") from None
    return steps
