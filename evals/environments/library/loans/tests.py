from django.db import connection
from django.test import TestCase

from loans.models import Book


class SubjectTests(TestCase):
    @classmethod
    def setUpTestData(cls):
        Book.objects.create(title="Tides", subjects=["sea", "moon"])
        Book.objects.create(title="Ferns", subjects=["plants"])

    def test_the_database_is_postgresql(self):
        self.assertEqual(connection.vendor, "postgresql")

    def test_one_subject(self):
        self.assertEqual([book.title for book in Book.objects.about_any("sea")], ["Tides"])

    def test_several_subjects(self):
        self.assertEqual(Book.objects.about_any("sea", "plants").count(), 2)
