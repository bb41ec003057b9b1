"""Keep tokens out of answers that quote what a service or a notebook has printed."""

import re

from msgspec.structs import replace

from oarlock.client.diagnosis import Diagnosis
from oarlock.client.serving.diagnosis import diagnose_service
from oarlock.core.text import MASK, without_secrets
from oarlock.job.serving_status import ServiceStatus


def without_tokens(text: str) -> str:
    """Mask what looks like a secret variable, and a token in a link or a header."""
    return re.sub(r"([?&]token=|\bBearer )[^\s&'\"]+", rf"\1{MASK}", without_secrets(text))


def masked_status(status: ServiceStatus) -> ServiceStatus:
    if not (failure := status.failure):
        return status
    message, last_lines = without_tokens(failure.message), tuple(map(without_tokens, failure.last_lines))
    return replace(status, failure=replace(failure, message=message, last_lines=last_lines))


def masked_diagnosis(status: ServiceStatus) -> Diagnosis:
    return diagnose_service(masked_status(status))
