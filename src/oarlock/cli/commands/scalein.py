"""This module defines `oarlock scalein`."""

from oarlock.cli.scaling import step_command

scalein_command = step_command("scalein", -1, "Take workers from a running elastic job.")
