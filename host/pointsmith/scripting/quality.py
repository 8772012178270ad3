"""The OPC quality codes."""

from enum import IntEnum


class Quality(IntEnum):
    """How far a point's value can be trusted."""

    Bad = 0
    ConfigError = 4
    NotConnected = 8
    DeviceFailure = 12
    SensorFailure = 16
    LastKnown = 20
    CommFailure = 24
    OutOfService = 28
    WaitingForInitialData = 32
    Uncertain = 64
    LastUsable = 68
    SensorCal = 80
    EGUExceeded = 84
    SubNormal = 88
    Good = 192
    LocalOverride = 216
