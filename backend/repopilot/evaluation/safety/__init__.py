"""The safety suite: scenarios in which a model, a reviewer or a signer misbehaves, played against the real service."""
