"""The `window`, `rate`, `deadband` and `silence` transforms."""

from pointsmith import hookimpl


@hookimpl
def pointsmith_transforms() -> dict[str, str]:
    return {
        "window": f"{__name__}.window:Window",
        "rate": f"{__name__}.rate:Rate",
        "deadband": f"{__name__}.deadband:Deadband",
        "silence": f"{__name__}.silence:Silence",
    }
