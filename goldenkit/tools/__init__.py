"""The commands that build on running a case or on its files: audit, bench, diff, probe, sweep and watch."""
