"""The layout half of reading: from the bytes of a file to blocks of cells."""
