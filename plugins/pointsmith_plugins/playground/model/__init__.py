"""What the page works on, with nothing of its looks: open files, messages, previews and the store."""
