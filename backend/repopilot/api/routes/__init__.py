"""The HTTP routes, a module for each kind of thing. They decide nothing that the service decides."""
