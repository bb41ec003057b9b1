"""Supervisors of release 0.1.0 that outlive an upgrade run this module. See docs/development.md."""

from oarlock.runtime.check_results import main

if __name__ == "__main__":
    main()
