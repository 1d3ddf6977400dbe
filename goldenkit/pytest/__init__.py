"""The pytest plugin, which cli/pytest_plugin.py loads for --goldenkit."""
