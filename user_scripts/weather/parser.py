from pointsmith.script import ParseDate, Quality, app, input

app.Entity = input.Json["station"]
stamp = ParseDate(input.Json["observed"], "%m/%d/%Y %I:%M %p %Z")


def on_object(name, sensor):
    # An offline sensor repeats its last readings, so leave them out.
    if sensor.get("online") is False:
        app.WriteEvent(f"{name} is offline", time=stamp)
        return False
    return True


def on_value(name, value):
    if value == "--":  # What the station sends for a reading that failed.
        app.WritePoint(name, None, Quality.SensorFailure, time=stamp)
    else:
        name, value = to_metric(name, value)
        app.WritePoint(name, value, time=stamp)


app.ObjectProcessor = on_object
app.ValueProcessor = on_value
app.ProcessJson(input.Json["sensors"])
