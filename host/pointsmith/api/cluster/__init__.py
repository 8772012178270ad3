"""For `run --cluster`: a plugin implements `Cluster`, and a source or sink that can use one implements `Spreads`.

Payloads and records stay on the workers. The coordinator, which is the `pointsmith` process, has references to them.
"""

from pointsmith.api.cluster.cluster import Cluster, Held, Parcel, Spreads, label_of
from pointsmith.api.cluster.held import HeldPart, HeldPayloads, HeldRecords
from pointsmith.api.cluster.shelf import shelf

__all__ = ["Cluster", "Held", "HeldPart", "HeldPayloads", "HeldRecords", "Parcel", "Spreads", "label_of", "shelf"]
