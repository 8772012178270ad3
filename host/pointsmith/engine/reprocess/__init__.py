"""`--reprocess`: past messages run again, and one commit puts their new records in the place of the old.

Until that commit the new records are parts in the journal, which no sink sees, and a note has the next run start
again if this one is killed. After it, each sink takes all the parts in one transaction.
"""

from pointsmith.engine.reprocess.committer import ReprocessCommitter
from pointsmith.engine.reprocess.request import Request
from pointsmith.engine.reprocess.scopes import Scope, rewinds, scope_of

__all__ = ["ReprocessCommitter", "Request", "Scope", "rewinds", "scope_of"]
