"""Steps that find and fill gaps."""
