app.SetTimer(input.Json["device"], "1h")
