"""Takes a job's commits from its journal to the store and to each sink."""

from pointsmith.engine.delivery.base import Delivery, DeliveryContext, StoreReplaced, ask_sink, fresh_sink, replaces
from pointsmith.engine.delivery.group import Deliveries

__all__ = ["Deliveries", "Delivery", "DeliveryContext", "StoreReplaced", "ask_sink", "fresh_sink", "replaces"]
