from django.contrib.postgres.fields import ArrayField
from django.db import models


class BookQuerySet(models.QuerySet):
    def about_any(self, *subjects):
        """The books on at least one of these subjects."""
        return self.filter(subjects__contains=list(subjects))


class Book(models.Model):
    title = models.TextField()
    subjects = ArrayField(models.TextField(), default=list)

    objects = BookQuerySet.as_manager()
