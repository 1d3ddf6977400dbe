"""Tests the tests: wrong answers against each rule, and planted faults against each suite."""
