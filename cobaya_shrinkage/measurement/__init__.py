"""From the user's files or arrays to a `Measurement`: matched, cut, and with its window."""
