import os

SECRET_KEY = os.environ["LIBRARY_SECRET_KEY"]
INSTALLED_APPS = ["django.contrib.postgres", "loans"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "NAME": "library", "USER": "library"}
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
