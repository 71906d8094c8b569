"""Training methods: one module or package per paper."""
