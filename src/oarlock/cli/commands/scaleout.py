"""This module defines `oarlock scaleout`."""

from oarlock.cli.scaling import step_command

scaleout_command = step_command("scaleout", 1, "Add workers to a running elastic job.")
