"""Decides which nodes run, and when."""
