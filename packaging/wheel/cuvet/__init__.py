"""cuvet is a command, not a library. `python -m cuvet` runs it."""
