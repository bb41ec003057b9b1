"""The tests that need an evaluation job submit it here."""

from oarlock import Evaluation


def submit_evaluation(site, command, name="job", fields=None, **evaluation):
    evaluation = Evaluation(**{"model_name": "m", "model_path": "p", **evaluation})
    return site.submit(command, kind="evaluatejob", name=name, evaluation=evaluation, **fields or {})
