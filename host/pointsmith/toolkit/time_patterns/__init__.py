"""Java's time patterns (`yyyy-MM-dd'T'HH:mm:ssZ`) and the named formats (`iso`, `milliseconds`...), in English.

`TimeWriter(pattern)` and `TimeReader(pattern)` check the pattern once, raising ValueError, and can be pickled.
"""

from pointsmith.toolkit.time_patterns.reading import TimeReader
from pointsmith.toolkit.time_patterns.writing import TimeWriter

__all__ = ["TimeReader", "TimeWriter"]
