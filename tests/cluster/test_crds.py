"""Oarlock writes a custom resource where the cluster has its CRD, and says so where it has not."""

import pytest

from oarlock import InvalidJobError
from tests.cluster.crds import SCHEDULER_PLUGINS, VOLCANO, defined
from tests.cluster.resource_checks import check_gang, submit_gang

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


def test_without_the_crd_it_says_so_and_leaves_nothing(cluster):
    """arena#359"""
    with pytest.raises(InvalidJobError, match=r"has no PyTorchJob CRD. Leave out --via operator"):
        cluster.submit("true", via="operator")
    assert cluster.objects() == []


@pytest.mark.parametrize(
    ("scheduler", "crd"), [("volcano", VOLCANO), ("scheduler-plugins-scheduler", SCHEDULER_PLUGINS)]
)
def test_a_gang_gets_its_schedulers_pod_group(cluster, scheduler, crd):
    assert "which the cluster lacks" in submit_gang(scheduler, code=2).stderr
    with defined(crd):
        check_gang(cluster, scheduler)
