"""Files to arrays, one module a format.

Every format is read into the same named arrays (`fields`). `vectors`, `matrices` and `mocks` then
say what those arrays mean, whichever format they came from.
"""
