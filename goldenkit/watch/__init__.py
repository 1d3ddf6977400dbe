"""What `run --watch` needs: knowing which cases a saved file affects, and waiting for one."""
