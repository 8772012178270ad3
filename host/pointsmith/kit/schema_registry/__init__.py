"""For decoders of messages whose schemas are in a Confluent-compatible registry."""

from pointsmith.kit.schema_registry.client import Registered, Registry
from pointsmith.kit.schema_registry.decoder import Reader, RegistryDecoder, RegistrySettings
from pointsmith.kit.schema_registry.framing import message_path

__all__ = ["Reader", "Registered", "Registry", "RegistryDecoder", "RegistrySettings", "message_path"]
