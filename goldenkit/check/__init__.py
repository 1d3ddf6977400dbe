"""Decides whether some work on a device is right, and finds out why it is not. It knows no suite and no worker."""
