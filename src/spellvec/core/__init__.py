"""Array helpers, options, settings and the registry, on which every other package builds."""
