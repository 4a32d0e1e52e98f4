import unittest

import inventory


class CountTest(unittest.TestCase):
    def test_adds_up(self):
        self.assertEqual(inventory.count("nuts: 2\nbolts: 3"), 5)

    def test_nothing(self):
        self.assertEqual(inventory.count(""), 0)
