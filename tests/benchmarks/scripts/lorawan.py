app.Entity = input.Json["devEUI"]
app.Time = input.Json.GetDate("_timestamp")
app.ExcludePaths = ["/_timestamp", "/devEUI"]
app.ProcessJson()
