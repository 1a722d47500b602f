"""The release's number, where any module can import it with no cycle."""

__version__ = "0.3.0"
