"""What a tool that shows the store needs: short reads of its series, tables and rejects, beside running jobs.

with reading(store) as reader:
    latest, total = latest_points(reader, Selection("motor.temp", job="pumps"), most=20)
"""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.library.browsing.lines import Line, TimeSpan, read_lines, time_span
    from pointsmith.library.browsing.points import Latest, PointIndex, latest_points, point_index, point_value
    from pointsmith.library.browsing.reader import (
        StoreReader,
        confined_query,
        reading,
        served_stores,
        store_near,
        store_stamp,
    )
    from pointsmith.library.browsing.rejects import (
        RejectFilter,
        RejectGroup,
        count_rejects,
        fetch_rejects,
        reject_groups,
        reject_ids,
        reject_page,
    )
    from pointsmith.library.browsing.tables import as_csv, read_records, read_rows, record_choices, row_tables
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "Latest", "Line", "PointIndex", "RejectFilter", "RejectGroup", "StoreReader", "TimeSpan", "as_csv",
    "confined_query", "count_rejects", "fetch_rejects", "latest_points", "point_index", "point_value", "read_lines",
    "read_records", "read_rows", "reading", "record_choices", "reject_groups", "reject_ids", "reject_page",
    "row_tables", "served_stores", "store_near", "store_stamp", "time_span",
]  # fmt: skip
