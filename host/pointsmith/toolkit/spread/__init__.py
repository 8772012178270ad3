"""What the engine, the file source and the Delta sink share for `run --cluster`.

The loop runs as it always does, on stand-ins: a batch's payloads and an outcome's records stay on the cluster.
"""

from pointsmith.toolkit.spread.cluster import Cluster, Held, Parcel, Spreads, label_of
from pointsmith.toolkit.spread.held import HeldPart, HeldPayloads, HeldRecords
from pointsmith.toolkit.spread.shelf import shelf

__all__ = ["Cluster", "Held", "HeldPart", "HeldPayloads", "HeldRecords", "Parcel", "Spreads", "label_of", "shelf"]
