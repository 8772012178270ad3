"""How `app.ProcessJson` visits a message."""
