"""Record linkage and deduplication without labels."""
