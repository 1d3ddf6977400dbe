"""What happens when a process under `exec` imports one of the libraries that goldenkit attends to."""

import os
import sys
from typing import Any


def arrive(library: str) -> None:
    """It imports no more than it must, since every test runner imports unittest."""
    if library == "unittest":
        from goldenkit.attach.command.unittests import judge_unittests

        judge_unittests()
    elif library == "torch":
        _attach_torch()
    elif library == "torch.utils.cpp_extension":
        from goldenkit.attach.command.exchange import settings
        from goldenkit.attach.pytorch.extensions import use_the_toolkit

        if settings().backend == "sim":
            use_the_toolkit()
    elif library == "triton":
        from goldenkit.attach.command.exchange import settings
        from goldenkit.attach.command.process import outside_tests
        from goldenkit.attach.triton.wrappers import wrap_triton

        outside_tests()
        wrap_triton(settings().backend)


def _attach_torch() -> None:
    from goldenkit.attach.command.exchange import settings
    from goldenkit.attach.command.process import outside_tests
    from goldenkit.attach.pytorch import guarded, takeover
    from goldenkit.attach.pytorch.loading import explain_failed_loads
    from goldenkit.attach.pytorch.tensors import SimTensors
    from goldenkit.backends import SIM
    from goldenkit.core.errors import UnsupportedError

    session, torch = outside_tests().session, sys.modules["torch"]
    seconds = session.seconds_left
    if settings().probes:
        _keep_autograd_forkable(torch)
    with session.watching():
        (takeover if settings().backend == SIM else guarded).attach(session)
        if not session.tensors:
            raise session.lacks_tensors or UnsupportedError(
                f"PyTorch {torch.__version__} cannot be given guards on the card. --backend cuda needs its CUDA build."
            )
    if isinstance(session.tensors, SimTensors):
        explain_failed_loads(torch)
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT") or 1)
        session.tensors.device.state.most_resident_bytes, session.seconds_left = settings().memory // workers, seconds
        torch.set_num_threads(max(1, torch.get_num_threads() // workers))


def _keep_autograd_forkable(torch: Any) -> None:
    """Probing forks, which autograd refuses once it has a thread for a device.

    Its first backward pass counts the devices, so that is made while there is none. Every later one must then run in
    the thread that calls it.
    """
    torch.ones(1, requires_grad=True).sum().backward()
    run = torch.autograd._engine_run_backward

    def in_this_thread(*arguments: Any, **options: Any) -> Any:
        with torch.autograd.set_multithreading_enabled(False):
            return run(*arguments, **options)

    torch.autograd._engine_run_backward = in_this_thread
