"""Language models and embedders. `provider` is what callers see, and `providers` has a module for each service."""
