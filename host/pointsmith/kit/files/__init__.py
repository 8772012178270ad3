"""Finds, opens, copies and removes files, local or behind an fsspec URL. Local ones do not import fsspec.

files = Files(access)                     # `Access` holds the sign-in settings; both can be pickled
for file in find(files, absolute_pattern("inbox/*.json", folder)).files:
    with files.open(file.url) as stream: ...
"""

from pointsmith.kit.files.access import S3, Access
from pointsmith.kit.files.client import Files
from pointsmith.kit.files.finding import Found, absolute, absolute_pattern, find, fixed_folder, is_empty, unescaped
from pointsmith.kit.files.storage import File, FileError, Missing, split_url

__all__ = [
    "S3",
    "Access",
    "File",
    "FileError",
    "Files",
    "Found",
    "Missing",
    "absolute",
    "absolute_pattern",
    "find",
    "fixed_folder",
    "is_empty",
    "split_url",
    "unescaped",
]
