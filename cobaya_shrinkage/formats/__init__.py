"""Files to values and bins, one module a format, with its reader and its writer.

One rule holds throughout: the user says what a column or an axis is, or the file states it, or
reading stops. The values may stop a reading, and never choose one. `registry` gives a file's
`contents`; `vectors`, `batches` and `matrices` say what those are as a measurement, as mocks or as
a matrix.
"""
