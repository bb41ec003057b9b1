"""Load now what commands load only when they need it. Oarlock may be upgraded while a process that starts jobs runs."""

import oarlock.backends.local.machine.services
import oarlock.backends.local.machine.snapshot
import oarlock.backends.local.supervisor.leftovers
import oarlock.backends.local.supervisor.notifier  # noqa: F401
