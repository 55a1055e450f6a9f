"""Steps that cast, check, derive, join and drop columns."""
