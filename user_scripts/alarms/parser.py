from pointsmith.script import app, input

freezer, temp = input.Topic.split("/")[1], input.Json["temp"]
app.WritePoint("temp", temp, entity=freezer)

was_warm = app.State.get(freezer) == "warm"
is_warm = temp >= app.Params["clear_below"] if was_warm else temp > app.Params["raise_above"]
set_state(freezer, "warm" if is_warm else "ok", temp)
app.SetTimer(freezer, app.Params["silent_after"], temp)
