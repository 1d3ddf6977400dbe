"""What each process of a command does under `goldenkit exec`: it watches launches, and judges tests."""
