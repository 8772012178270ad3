app.TimerProcessor = lambda name, data: app.WritePoint("silent", True, entity=name)
