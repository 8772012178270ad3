"""The processes that run jobs: `serve`, and a plain `run`. docs/how-to/serve.md is the manual.

service.py keeps a runner.py for each job that catalog.py finds, and foreground.py is a plain `run`. Both hold their
jobs as in hosting.py, and take the operations.py that commands send over control/. status.py judges a job's health,
which monitor.py and metrics.py publish. reporting.py turns a run's events into log.py's lines.
"""
