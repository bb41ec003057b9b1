"""Calendar rules, on a clock that the tests set."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import assume, given
from hypothesis import strategies as st

from oarlock import InvalidInputError, JobStateError
from oarlock.core.cron import Cron, run_name
from oarlock.core.cron_schedule import CronSchedule, parse_deadline, parse_schedule, zone_name
from oarlock.core.groups import ObservedGroup
from oarlock.core.values import parse_name


def at(text):
    return datetime.fromisoformat(text).timestamp()


def cron(schedule="0 * * * *", zone="UTC", start="2027-01-01T00:00Z", **fields):
    given = {"concurrency_policy": "Allow", "deadline": None, "history_limit": 2, **fields}
    return Cron(name="a", id="a", kind="tfjob", schedule=schedule, time_zone=zone, created=at(start), **given)


def ticks(schedule, zone="UTC", start="2027-01-01T00:00Z", count=3, form="%m-%d %H:%M%z"):
    found = islice(cron(schedule, zone, start).ticks(at(start)), count)
    return ", ".join(f"{datetime.fromtimestamp(tick, ZoneInfo(zone)):{form}}" for tick in found)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("@daily", "Sat 02 00:00:00, Sun 03 00:00:00, Mon 04 00:00:00"),
        ("@WEEKLY", "Sun 03 00:00:00, Sun 10 00:00:00, Sun 17 00:00:00"),
        ("0 0 22 * * ?", "Fri 01 22:00:00, Sat 02 22:00:00, Sun 03 22:00:00"),
        ("10/20 * * * * *", "Fri 01 00:00:10, Fri 01 00:00:30, Fri 01 00:00:50"),
        (" 30  2 ? Jan MON-fri\n", "Fri 01 02:30:00, Mon 04 02:30:00, Tue 05 02:30:00"),
        ("0 0 * * sat-sun", "Sat 02 00:00:00, Sun 03 00:00:00, Sat 09 00:00:00"),
        ("0 0 * * 7", "Sun 03 00:00:00, Sun 10 00:00:00, Sun 17 00:00:00"),
        ("0 0 5 * mon", "Mon 04 00:00:00, Tue 05 00:00:00, Mon 11 00:00:00"),
        ("0 0 */10 * sun", "Sun 03 00:00:00, Sun 10 00:00:00, Mon 11 00:00:00"),  # As in Kubernetes, either day does.
        ("@every 1h30m", "Fri 01 01:30:00, Fri 01 03:00:00, Fri 01 04:30:00"),
    ],
)
def test_what_the_fields_mean(schedule, expected):
    assert ticks(schedule, form="%a %d %T") == expected


def test_the_29th_of_february_is_found_across_a_century():
    assert ticks("0 0 29 2 *", start="2096-01-01T00:00Z", form="%Y") == "2096, 2104, 2108"


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "expected"),
    [
        ("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00Z", "03-27 02:30+0100, 03-28 03:30+0200, 03-29 02:30+0200"),
        ("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00Z", "10-30 02:30+0200, 10-31 02:30+0200, 11-01 02:30+0100"),
        ("30 2,3 * * *", "Europe/Berlin", "2027-03-28T00:00Z", "03-28 03:30+0200, 03-29 02:30+0200, 03-29 03:30+0200"),
        ("30 * * * *", "Europe/Berlin", "2027-03-28T00:00Z", "03-28 01:30+0100, 03-28 03:30+0200, 03-28 04:30+0200"),
        ("30 * * * *", "Europe/Berlin", "2027-10-31T00:00Z", "10-31 02:30+0200, 10-31 02:30+0100, 10-31 03:30+0100"),
        ("@daily", "America/Santiago", "2027-09-04T00:00Z", "09-04 00:00-0400, 09-05 01:00-0300, 09-06 00:00-0300"),
        (
            "0 2 * * *",
            "Australia/Lord_Howe",
            "2027-10-01T00:00Z",
            "10-02 02:00+1030, 10-03 02:30+1100, 10-04 02:00+1100",
        ),
    ],
)
def test_when_the_clocks_change_a_named_hour_fires_once_and_every_hour_follows_real_time(
    schedule, zone, start, expected
):
    assert ticks(schedule, zone, start) == expected


@pytest.mark.parametrize(
    ("schedule", "zone", "alarm"),
    [
        ("0 0 22 * * ?", "Europe/Berlin", "0 22 * * *"),
        ("30 2 * * 7", "UTC", "30 2 * * 0"),
        ("30 2 * * *", "Europe/Berlin", "30 2,3 * * *"),
        ("0 2 * * *", "Australia/Lord_Howe", "0,30 2 * * *"),
        ("30 23 * * sat", "America/Nuuk", "30 0,23 * * *"),  # Its clocks skip into Sunday.
        ("0 0 1-31 * mon", "UTC", "0 0 * * *"),
        ("@every 2h", "UTC", "@every 120m"),
    ],
)
def test_a_cronjob_also_fires_at_the_time_that_stands_in_for_a_skipped_one(schedule, zone, alarm):
    assert cron(schedule, zone).times.cronjob_schedule() == alarm


def field(low, high):
    numbers = st.integers(low, high)
    spans = st.tuples(numbers, numbers, st.integers(1, 6)).filter(lambda each: each[0] < each[1])
    item = numbers.map(str) | spans.map(lambda each: "{}-{}/{}".format(*each))
    return st.just("*") | st.lists(item, min_size=1, max_size=3).map(",".join)


SCHEDULES = st.tuples(field(0, 59), field(0, 23), field(1, 28), field(1, 12), field(0, 6)).map(" ".join)
ZONES = st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "America/Nuuk"])
CHANGES = ["2027-03-27", "2027-04-03", "2027-09-04", "2027-10-02", "2027-10-30"]
NEAR_CHANGES = st.builds(
    lambda day, seconds: at(f"{day}T00:00Z") + seconds, st.sampled_from(CHANGES), st.integers(0, 2 * 86400)
)


@given(SCHEDULES, st.integers(0, 2**31))
def test_in_utc_it_agrees_with_another_implementation(schedule, start):
    theirs = [each.timestamp() for each in islice(CronSim(schedule, datetime.fromtimestamp(start, UTC)), 3)]
    assert list(islice(cron(schedule).ticks(start), 3)) == theirs


@given(st.tuples(field(0, 59), field(0, 23), field(0, 6)), ZONES, NEAR_CHANGES)
def test_every_tick_is_found_again_as_the_latest_and_the_cronjob_fires_for_it(fields, zone, start):
    timetable = CronSchedule("{} {} * * {}".format(*fields), zone, start)
    tick, alarm = timetable.after(start), parse_schedule(timetable.cronjob_schedule())
    assert timetable.latest(start - 86400, timetable.after(tick) - 1) == tick
    assert timetable.latest(start, tick - 1) is None
    clock = datetime.fromtimestamp(tick, ZoneInfo(zone))
    assert alarm.has(clock.date()) and clock.hour in alarm.hours and clock.minute in alarm.minutes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("* * * *", "needs 5 fields, or 6 with seconds first, and has 4"),
        ("60 * * * *", "its minute is '60'. Use 0 to 59"),
        ("0 0 L * *", "its day of the month is 'l'"),
        ("0 0 * * 5#3", "its day of the week has '5#3'"),
        ("0 22-2 * * *", "runs backwards"),
        ("*/0 * * * *", "cannot go in steps of 0"),
        ("*/90 * * * *", "use @every"),
        ("0 0 30 feb *", "none of its months has such a day"),
        ("@dayly", "Did you mean '@daily'"),
        ("@every 5", "has no unit"),
        ("@every 10ms", "needs whole seconds"),
        ("CRON_TZ=UTC 0 0 * * *", "--time-zone"),
    ],
)
def test_a_bad_schedule_says_what_is_wrong(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse_schedule(text)


WORDS = st.sampled_from([*"*?/,- 07٣", "* ", "1 ", "29 ", "feb ", "sun", "@every ", "@daily", "5m", "99999"])


@given(st.text() | st.lists(WORDS).map("".join))
def test_any_text_gives_a_schedule_that_fires_or_our_error(text):
    try:
        assert CronSchedule(text, "UTC", 0).after(10**9) > 10**9
    except InvalidInputError as error:
        assert "is not a schedule" in str(error)


@given(st.text() | st.datetimes().map(str))
def test_any_text_gives_a_deadline_or_our_error(text):
    try:
        assert parse_deadline(text, "Asia/Tokyo") > 0
    except InvalidInputError as error:
        assert "is not a date with a time" in str(error)


def test_zones_and_deadlines():
    assert (zone_name("europe/berlin"), zone_name("utc"), zone_name("Etc/GMT-1")) == (
        "Europe/Berlin",
        "UTC",
        "Etc/GMT-1",
    )
    with pytest.raises(InvalidInputError, match="Did you mean 'America/New_York'"):
        zone_name("New York")
    noon = at("2030-01-01T12:00Z")
    assert {parse_deadline(text, "Asia/Tokyo") for text in ("2030-01-01t12:00:00z", "2030-01-01 21:00")} == {noon}


def test_missed_ticks_collapse_into_the_latest_which_is_due_once():
    now = at("2029-06-01T12:34Z")
    assert (tick := cron().due_tick(now)) == at("2029-06-01T12:00Z")
    handled = cron().step(ObservedGroup(), now).group
    assert (handled.last_tick, handled.due_tick(now)) == (tick, None)
    assert handled.due_tick(now - 7200) is None  # The clock was set back.


def test_nothing_is_due_while_suspended_nor_made_up_for():
    suspended = cron().with_suspended(True, at("2027-01-01T00:10Z"))
    resumed = suspended.with_suspended(False, now := at("2027-01-01T05:10Z"))
    assert (suspended.due_tick(now), list(suspended.ticks(now)), resumed.due_tick(now)) == (None, [], None)
    assert resumed.due_tick(now + 3000) == at("2027-01-01T06:00Z")


def test_nothing_starts_after_the_deadline_not_even_a_missed_tick():
    limited = cron(deadline=(end := at("2027-01-01T03:00Z")))
    assert list(limited.ticks(limited.created)) == [end - 7200, end - 3600]
    assert (limited.due_tick(end - 1), limited.due_tick(end)) == (end - 3600, None)
    with pytest.raises(JobStateError, match="passed its deadline"):
        replace(limited, suspended=True).with_suspended(False, end)


@given(st.from_regex(r"[a-z][-a-z0-9]{0,47}[a-z]", fullmatch=True), st.none() | st.integers(0, 2**33))
def test_a_runs_name_is_a_jobs_and_tells_crons_apart(name, tick):
    assume(name[-1] != "z")
    assert parse_name(run_name(name, tick)) != run_name(name[:-1] + "z", tick)
