"""`serve`: runs every job of a folder, each in a thread of its own. docs/how-to/serve.md is the manual.

service.py keeps a runner.py for each job that catalog.py finds. reporting.py tells log.py and monitor.py of each run.
"""
