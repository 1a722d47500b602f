"""Theory vectors, behind one protocol."""
