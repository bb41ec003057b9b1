"""The driver's pods come from a list, a watch and its own requests, whose news may arrive in any order."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.runtime.driver import pod_cache
from oarlock.runtime.driver.pod_cache import PodCache
from oarlock.runtime.kubernetes.pods import driver_made_runs, is_held, pending_reason
from oarlock.runtime.kubernetes.records import layout_of
from tests.support import ROOT


def pod(version, name="a"):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


@given(st.permutations([(8, False), (9, False), (10, True), (11, False), (12, True)]), st.integers(1, 5))
def test_the_latest_news_of_a_pod_wins(news, count):
    cache = PodCache(None, "")
    for version, is_removed in news[:count]:
        cache.note(pod(version), is_removed=is_removed)
    version, is_removed = max(news[:count])
    assert [each["metadata"] for each in cache.take()[0].values()] == ([] if is_removed else [pod(version)["metadata"]])


class ScriptedServer:
    """A stand-in that answers each watch with the next list of events, or breaks its connection."""

    def __init__(self, *watches):
        self.watches, self.lists, self.versions = list(watches), 0, []

    def path(self, _kind):
        return ""

    def pages(self, *_):
        self.lists += 1
        yield {"metadata": {"resourceVersion": f"{self.lists}00"}, "items": [pod(1)] if self.lists == 1 else []}

    def stream(self, _path, query, _timeout):
        self.versions.append(query["resourceVersion"])
        if isinstance(events := self.watches.pop(0), BaseException):
            raise events
        return (json.dumps({"type": kind, "object": item}) for kind, item in events)


def test_the_pods_are_listed_again_only_when_the_watch_cannot_resume(monkeypatch):
    monkeypatch.setattr(pod_cache.time, "sleep", lambda _: None)
    watches = [[("ADDED", pod(101, "b"))], ConnectionError(), [("BOOKMARK", pod(150, ""))], [("ERROR", {})]]
    cache = PodCache(server := ScriptedServer(*watches, KeyboardInterrupt()), "")
    with pytest.raises(KeyboardInterrupt):
        cache.watch()
    assert (server.lists, server.versions) == (2, ["100", "101", "101", "150", "200"])
    present, removed = cache.take()
    assert (present, [each["metadata"]["name"] for each in removed]) == ({}, ["a", "b"])


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/data/recorded/*/driver-*.json")), ids=lambda file: file.stem)
def test_what_is_kept_of_a_real_pod_says_all_that_the_whole_pod_does(file):
    recording, cache = json.loads(file.read_text()), PodCache(None, "")
    for each in recording["pods"]:
        cache.note(each | {"metadata": {"resourceVersion": "1"} | each["metadata"]})

    def read(pods):
        return driver_made_runs(pods, layout_of(recording["root"])), [(is_held(p), pending_reason(p)) for p in pods]

    assert read(list(cache.take()[0].values())) == read(recording["pods"])
