from calculator import add, average, divide


def test_divide():
    assert divide(6, 3) == 2


def test_add():
    assert add(2, 3) == 5


def test_average():
    assert average([1, 2, 3]) == 2
