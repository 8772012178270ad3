"""The control socket, over which a command hands its work to the process that runs a job.

Each such process has one socket beside the store. wire.py has the protocol, and ../operations.py what can be asked.
"""
