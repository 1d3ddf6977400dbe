"""`goldenkit exec --probe`: varies the parameters of pytest tests that know nothing of goldenkit."""
