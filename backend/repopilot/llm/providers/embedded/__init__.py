"""A model that runs in this process, with no service and no key."""
