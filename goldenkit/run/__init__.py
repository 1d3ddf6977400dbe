"""The launches of one case, and the records that a run leaves."""
