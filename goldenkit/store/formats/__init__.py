"""Bytes and files: tensors, zips, the manifest and the JSON report."""
