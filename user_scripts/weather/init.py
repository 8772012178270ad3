from pointsmith.script import app

# By a field's suffix: the suffix in metric units, and the conversion.
METRIC = {
    "_f": ("_c", lambda degrees: (degrees - 32) / 1.8),
    "_mph": ("_ms", lambda speed: speed * 0.44704),
    "_in": ("_mm", lambda depth: depth * 25.4),
}


def to_metric(name, value):
    for suffix, (metric_suffix, convert) in METRIC.items():
        if name.endswith(suffix):
            return name.removesuffix(suffix) + metric_suffix, round(convert(float(value)), 2)
    return name, value


app.NumericStrings = True
app.ExcludePaths = ["/sensors/*/online"]
