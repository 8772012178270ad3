from tests.support.mqtt import mqtt

__all__ = ["mqtt"]
