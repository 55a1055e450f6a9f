"""Runs recipes: plans the steps, splits the rows, measures train and applies what was learned."""
