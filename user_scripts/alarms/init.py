from pointsmith.script import app


def set_state(freezer, state, temp):
    """Tells only of a change. The alarm is retained, so that a display which starts later sees it."""
    if state != app.State.get(freezer, "ok"):
        app.State[freezer] = state
        app.WriteEvent(state, entity=freezer)
        app.Publish(f"alarms/{freezer}", {"state": state, "temp": temp}, retain=True)


def on_silence(freezer, last_temp):
    set_state(freezer, "silent", last_temp)


app.TimerProcessor = on_silence
