"""Each command is `NAME_command` in the module `NAME`, which is imported only when that command runs."""
