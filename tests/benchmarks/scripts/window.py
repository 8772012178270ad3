message = input.Json
device = app.State.setdefault(message["device"], {"count": 0, "window": []})
device["count"] += 1
window = device["window"]
window += [message["value"]]
if len(window) > 3600:
    window.pop(0)

app.Entity = message["device"]
app.WritePoint("count", device["count"])
app.WritePoint("rise", window[-1] - window[0])
