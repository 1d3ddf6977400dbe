"""The cache rebuilds what is damaged, and keeps to its limit."""

import os
import time

import pytest

from goldenkit.core import cache
from goldenkit.core.errors import GoldenkitError


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GOLDENKIT_CACHE", str(tmp_path))
    cache.entries_folder.cache_clear()
    yield
    cache.entries_folder.cache_clear()


def test_an_entry_is_built_once_and_again_when_it_is_damaged():
    builds = iter(["first", "second"])
    assert [cache.cached(["key"], builds.__next__) for _ in range(2)] == ["first", "first"]
    (stored,) = cache.entry_folder(["key"]).iterdir()
    stored.write_bytes(stored.read_bytes().replace(b"first", b"wrong"))
    assert cache.cached(["key"], builds.__next__) == "second"


def test_the_least_recently_used_entries_go_first_and_nothing_else_does(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("the user's")
    for age, name in enumerate("abcd", 2):
        cache.remember([name], os.urandom(400_000))
        os.utime(cache.entry_folder([name]), (time.time() - 3600 * age,) * 2)
    assert cache.recall(["d"])
    monkeypatch.setenv("GOLDENKIT_CACHE_MIB", "1")
    cache.trim()
    assert [name for name in "abcd" if cache.recall([name])] == ["a", "d"]
    assert (tmp_path / "notes.txt").exists()
    monkeypatch.setenv("GOLDENKIT_CACHE_MIB", "1G")
    with pytest.raises(GoldenkitError, match="GOLDENKIT_CACHE_MIB"):
        cache.trim()
