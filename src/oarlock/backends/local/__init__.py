"""Jobs as processes on this machine: a folder, a row in SQLite and one detached supervisor each."""
