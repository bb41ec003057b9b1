"""The table of kinds of failure, in one module for each area. `failures/table.py` lists the modules."""
