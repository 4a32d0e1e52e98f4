import pytest
from rooms import Room, minutes, smallest_free_room


@pytest.fixture
def attic():
    room = Room("Attic", seats=4)
    room.book("10:00", "11:00")
    return room


def test_minutes_count_from_midnight():
    assert minutes("09:30") == 570


def test_an_empty_room_is_free():
    assert Room("Attic", seats=4).is_free("08:00", "18:00")


@pytest.mark.parametrize(("start", "end"), [("09:00", "10:01"), ("10:15", "10:45"), ("10:59", "12:00")])
def test_a_room_cannot_be_booked_twice(attic, start, end):
    with pytest.raises(ValueError, match="taken"):
        attic.book(start, end)


def test_a_meeting_can_start_as_another_ends(attic):
    assert attic.is_free("11:00", "12:00")


def test_a_meeting_can_end_as_another_starts(attic):
    assert attic.is_free("09:00", "10:00")


@pytest.mark.parametrize(("start", "end"), [("07:59", "09:00"), ("17:00", "18:01"), ("12:00", "12:00")])
def test_impossible_times_are_refused(attic, start, end):
    with pytest.raises(ValueError):
        attic.is_free(start, end)


def test_the_smallest_free_room_that_seats_everyone_is_chosen():
    booth, attic, hall = rooms = [Room("Booth", seats=2), Room("Attic", seats=4), Room("Hall", seats=20)]
    assert smallest_free_room(rooms, 2, "10:00", "11:00") is booth
    assert smallest_free_room(rooms, 4, "10:00", "11:00") is attic
    assert smallest_free_room(rooms, 5, "10:00", "11:00") is hall
    assert smallest_free_room(rooms, 21, "10:00", "11:00") is None
