"""`compare`: how well baseline models do under each of several recipes."""
