import checksum


def test_sums_bytes():
    assert checksum.total(b"\x01\x02") == 3


def test_wraps_around():
    assert checksum.total(b"\xff\x02") == 1
