"""The editor's view: `workspace.py` ties together the panes, each of which has a module."""
