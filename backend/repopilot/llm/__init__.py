"""Language models and embedders, each behind one protocol."""
