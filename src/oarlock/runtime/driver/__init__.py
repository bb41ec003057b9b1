"""The driver: the one pod of a root Job, which runs the job's lifecycle over pods that it creates.

It decides nothing itself: it observes the pods, calls `lifecycle.step`, saves the `Progress` on the root, and acts.
All that it knows is in the cluster, so another driver can take over at any moment.
"""
