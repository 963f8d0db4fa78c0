"""Starts a job's processes on one machine, watches them, and starts them again."""
