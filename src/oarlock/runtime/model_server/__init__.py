"""The model server, which speaks the Open Inference Protocol (v2) over HTTP.

It runs in the user's own environment, on Python 3.10 or later, so it imports nothing else of Oarlock. The client
imports `formats`, which must therefore need only the standard library.
"""

TOKEN_VARIABLE = "OARLOCK_SERVING_TOKEN"
