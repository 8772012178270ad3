"""Drafts a job from live traffic: it samples messages, sorts them into kinds, and drafts a block for each."""
