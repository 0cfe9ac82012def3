"""The stored format, which docs/reference/file-format.md defines.

Each module writes one part of a fit as a record and reads it back. The records are a promise to
users and the classes are not: when a class changes, its writer and reader change with it, and the
record stays as it is.
"""
