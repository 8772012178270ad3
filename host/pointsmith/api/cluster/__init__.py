"""What the engine, the file source and the Delta sink share for `run --cluster`.

The loop runs as it always does, on stand-ins: a batch's payloads and an outcome's records stay on the cluster.
"""

from pointsmith.api.cluster.cluster import Cluster, Held, Parcel, Spreads, label_of
from pointsmith.api.cluster.held import HeldPart, HeldPayloads, HeldRecords
from pointsmith.api.cluster.shelf import shelf

__all__ = ["Cluster", "Held", "HeldPart", "HeldPayloads", "HeldRecords", "Parcel", "Spreads", "label_of", "shelf"]
