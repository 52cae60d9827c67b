"""Argument checks, memory limits, notices, atomic files and index arithmetic."""
