from pointsmith.script import app, input

app.Entity = input.Json["device"]
app.Time = input.Json.GetDate("ts")
app.ExcludePaths = ["/device", "/ts"]
app.ProcessJson()
