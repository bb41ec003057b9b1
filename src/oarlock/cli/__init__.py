"""This package is the command line, a thin layer on the client."""
