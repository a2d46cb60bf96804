"""The part of cuvet that runs inside a checked Python program.

The program imports nothing of it: the checker runs `startup.py` as the interpreter starts. That loads this folder under
the name `_cuvet`, so it meets neither the program's modules nor another version of cuvet. Imports here are relative.
"""
