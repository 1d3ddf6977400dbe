"""What a worker does for `record`: it runs a call as its case will, with every check, before anything is written."""

from msgspec import Struct

from goldenkit.attach.recording.calls import Call, Exchange
from goldenkit.check.runner import Runner
from goldenkit.comparison.rules.tensors import Inputs, Tensors
from goldenkit.core.results import Status
from goldenkit.core.structs import replace
from goldenkit.suite.case import Case
from goldenkit.suite.run.jobs import TaskContext
from goldenkit.suite.run.tasks import judge_and_explain, runner_for
from goldenkit.tools.record.outputs import outputs_of, stored_inputs
from goldenkit.workers.messages import Done


class Replay(Struct, frozen=True):
    """As a job's `set_up`, it makes the runner. As its task, it leaves the outputs in the call's folder."""

    exchange: Exchange
    call: Call

    def tensors(self, case: Case) -> Tensors:
        stored = stored_inputs(self.call)
        arrays = {each.name: self.exchange.read(self.call.key, each) for each in stored}
        return case.reference(Inputs(arrays, {each.name: each.striding for each in stored if each.striding}))

    def set_up(self, given: TaskContext) -> Runner:
        return runner_for(replace(given, set_up=None), self.tensors(given.case))

    def __call__(self, given: TaskContext) -> Done:
        done = judge_and_explain(given, runner := self.set_up(given))
        for output in outputs_of(self.call) if done.result.status is Status.PASS else ():
            self.exchange.write(self.call.key, output.name, runner.tensors.outputs[output.name].array)
        return done
