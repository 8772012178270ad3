"""A job's journal: a SQLite file that holds its inbox, its memory, and each commit until every sink has it."""
