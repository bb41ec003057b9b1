"""The rules that every backend shares. This package uses only the standard library and does no I/O."""
