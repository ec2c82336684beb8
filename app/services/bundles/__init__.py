"""Export, verification and import of bundles."""
