"""Many repositories at once, on one machine or a cluster."""
