"""Prints the figures of docs/performance.md. Each figure is measured beside its peer, in this one run."""

import os
import tempfile
from pathlib import Path

import click
import on_gpu
import on_host
import shipped_kernels
import simulator

from goldenkit.backends import choose_backend

ON_HOST = {
    "compare": on_host.compare,
    "start-up": on_host.start_up,
    "jobs": on_host.jobs,
    "sim": simulator.beside_an_earlier_commit,
    "sim-edit": simulator.edit,
    "launcher": simulator.launcher,
    "trees": on_host.trees,
    "files-beside-numpy": on_host.files_beside_numpy,
    "files": on_host.files,
    "huge-files": on_host.huge_files,
}
ON_GPU = {
    "device-compare": on_gpu.compare,
    "warm-run": on_gpu.warm_run,
    "sanitize": on_gpu.sanitize,
    "large-case": on_gpu.large_case,
    "kernels": shipped_kernels.measure,
}
GROUPS = ON_HOST | ON_GPU


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups):
    """Run the given groups, or all that this machine can. huge-files needs 20 GiB in TMPDIR."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    choice = choose_backend("auto")
    groups = groups or (GROUPS if choice.backend == "cuda" else ON_HOST)
    if choice.backend != "cuda" and ON_GPU.keys() & groups:
        raise click.UsageError(f"those groups need a GPU, but {choice.reason}.")
    click.echo(f"{choice.device}; {len(os.sched_getaffinity(0))} cores\n")
    click.echo("| what | goldenkit | beside | figure |\n|---|---|---|---|")
    for group in groups:
        with tempfile.TemporaryDirectory() as scratch:
            for row in GROUPS[group](Path(scratch)):
                click.echo(row)


main()
