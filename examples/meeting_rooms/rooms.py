"""Booking meeting rooms for one day."""

from dataclasses import dataclass, field

OPENS, CLOSES = "08:00", "18:00"


def minutes(clock):
    """The minutes since midnight of a time such as "09:30"."""
    hours, _, rest = clock.partition(":")
    return int(hours) * 60 + int(rest)


@dataclass(frozen=True)
class Slot:
    start: int
    end: int

    @classmethod
    def between(cls, start, end):
        slot = cls(minutes(start), minutes(end))
        if slot.end <= slot.start:
            raise ValueError("a meeting must end after it starts")
        if slot.start < minutes(OPENS) or slot.end > minutes(CLOSES):
            raise ValueError(f"the building is open from {OPENS} to {CLOSES}")
        return slot

    def overlaps(self, other):
        return self.start < other.end and other.start <= self.end


@dataclass
class Room:
    name: str
    seats: int
    booked: list = field(default_factory=list)

    def is_free(self, start, end):
        wanted = Slot.between(start, end)
        return not any(wanted.overlaps(slot) for slot in self.booked)

    def book(self, start, end):
        if not self.is_free(start, end):
            raise ValueError(f"{self.name} is taken between {start} and {end}")
        self.booked.append(Slot.between(start, end))


def smallest_free_room(rooms, people, start, end):
    """The smallest room that seats everyone and is free, or None."""
    fitting = [room for room in rooms if room.seats >= people and room.is_free(start, end)]
    return min(fitting, key=lambda room: room.seats, default=None)
