"""Waits for a save. File events only say when to look; the ledger's stamps say what has changed."""

from contextlib import closing, suppress

import watchfiles

from goldenkit.core.errors import GoldenkitError
from goldenkit.watch.ledger import Changes, Ledger

_FIRST_LOOK = 100  # milliseconds


def await_changes(ledger: Ledger) -> Changes:
    while True:
        folders = ledger.folders
        events = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            rust_timeout=_FIRST_LOOK,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            # A folder may be gone by now.
            with closing(events), suppress(FileNotFoundError):
                for turn, happened in enumerate(events):
                    # The first look finds what was saved before the watch began.
                    if turn and not happened:
                        continue
                    if (changes := ledger.settle(after_run=False)).paths:
                        return changes
                    if ledger.folders != folders:
                        break
        except (OSError, RuntimeError) as error:
            raise GoldenkitError(f"cannot watch files: {error}. Set WATCHFILES_FORCE_POLLING=1.") from None
