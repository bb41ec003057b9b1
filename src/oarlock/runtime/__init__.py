"""What runs in pods or beside the user's program.

Helper pods get this folder and `core` from a ConfigMap, so both import only the standard library and each other.
They do not get `model_server`, which is shipped as a bundle of its own.
"""
