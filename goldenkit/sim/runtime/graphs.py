"""The runtime's calls for graphs: capturing a stream, building one by hand, and launching it."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct, field

from goldenkit.core.kinds import Kind
from goldenkit.core.structs import replace
from goldenkit.device.launch import Footprint
from goldenkit.device.launchers.runtime import SUCCESS, Configuration, fault, int_of, serves
from goldenkit.device.session import Session
from goldenkit.sim.runtime.kernels import LaunchingRuntime
from goldenkit.sim.runtime.statuses import Status
from goldenkit.sim.runtime.streams import DEFAULT, Action, Clock
from goldenkit.sim.runtime.transfers import Rows

_GLOBAL, _RELAXED = 0, 2  # values of cudaStreamCaptureMode
_UNSAFE_IN_CAPTURE = ("cudaMalloc", "cudaMallocHost", "cudaMallocManaged", "cudaHostAlloc", "cudaFree", "cudaFreeHost")
_SIZE_AT, _ADDRESS_AT = 104, 112  # in a cudaMemAllocNodeParams
_TOPOLOGY_CHANGED = 2  # a cudaGraphExecUpdateResult


class Node(Struct, frozen=True):
    name: str
    action: Action
    after: tuple[int, ...] = ()  # the handles of the nodes that it waits for
    is_lifetime: bool = False
    is_library: bool = False


class Graph(Struct):
    nodes: dict[int, Node] = field(default_factory=dict)  # by handle
    branches: list[int] = field(default_factory=list)  # the streams that its launches use beside the given one

    def in_order(self) -> list[int]:
        return [*TopologicalSorter({handle: node.after for handle, node in self.nodes.items()}).static_order()]


class _Capture(Struct, eq=False):
    graph: int
    origin: int
    mode: int
    tails: dict[int, tuple[int, ...]]  # for each stream in it, the nodes that its next one waits for
    also_runs: bool  # PyTorch's operators must run to have results, so its device undoes all work at the end


class GraphingRuntime(LaunchingRuntime):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._graphs: dict[int, Graph] = {}  # those that are instantiated too
        self._captures: dict[int, _Capture] = {}  # by stream
        self._captured_events: dict[int, tuple[_Capture, tuple[int, ...]]] = {}
        self._thread_mode = _GLOBAL

    def serve(self, name: str, words: Sequence[int]) -> int:
        is_strict = self._thread_mode != _RELAXED and any(each.mode == _GLOBAL for each in self._captures.values())
        if (is_strict and name in _UNSAFE_IN_CAPTURE) or (self._captures and name == "cudaDeviceSynchronize"):
            raise fault(Kind.LAUNCH, f"{self.caller} called {name} while a stream was captured, which fails")
        return super().serve(name, words)

    def abandon(self) -> None:
        super().abandon()
        self._captures.clear()

    def is_capturing(self, stream: int) -> bool:
        return self.stream_meant(stream) in self._captures

    def enqueue(
        self, stream: int, name: str, action: Action, *, is_lifetime: bool = False, is_library: bool = False
    ) -> None:
        stream = self.known_stream(stream)
        if capture := self._captures.get(stream):
            node = Node(name, action, capture.tails[stream], is_lifetime, is_library)
            capture.tails[stream] = (self._add(capture.graph, node),)
            if capture.also_runs and not is_library:
                action(None)
        elif stream == DEFAULT and any(
            each.also_runs or self.streams.is_blocking(s) for s, each in self._captures.items()
        ):
            raise fault(
                Kind.LAUNCH,
                f"{self.caller} put {name} on the default stream while another was captured, so the graph cannot "
                "have it. Give it the captured stream",
            )
        else:
            super().enqueue(stream, name, action, is_lifetime=is_lifetime, is_library=is_library)

    def wait_for_stream(self, stream: int) -> None:
        if self.is_capturing(stream):
            raise fault(Kind.LAUNCH, f"{self.caller} waited for a stream while it was captured, which fails")
        super().wait_for_stream(stream)

    def record(self, handle: int, stream: int) -> None:
        super().record(handle, stream)
        self._captured_events.pop(handle, None)
        if capture := self._captures.get(stream := self.known_stream(stream)):
            self._captured_events[handle] = capture, capture.tails[stream]

    def follow(self, stream: int, event: int) -> None:
        capture, nodes = self._captured_events.get(event, (None, ()))
        if capture and self._captures.get(capture.origin) is capture:
            self._captures[stream := self.known_stream(stream)] = capture
            capture.tails[stream] = tuple({*capture.tails.get(stream, ()), *nodes})
        elif not self.is_capturing(stream):
            super().follow(stream, event)

    @serves("cudaStreamBeginCapture")
    def _begin(self, stream: int, mode: int) -> int:
        return self.begin_capture(stream, int_of(mode))

    def begin_capture(self, stream: int, mode: int, *, also_runs: bool = False) -> int:
        if (stream := self.known_stream(stream)) == DEFAULT or stream in self._captures:
            return Status.CAPTURE_UNSUPPORTED if stream == DEFAULT else Status.ILLEGAL_STATE
        self._captures[stream] = _Capture(self._new(Graph()), stream, mode, {stream: ()}, also_runs)
        return SUCCESS

    @serves("cudaStreamEndCapture")
    def _end(self, stream: int, out: int) -> int:
        if not (graph := self.end_capture(stream)):
            return Status.ILLEGAL_STATE
        self.host.store(out, "Q", graph)
        return SUCCESS

    def end_capture(self, stream: int) -> int:
        """Returns the graph's handle, or 0 if no capture began on that stream."""
        capture = self._captures.get(stream := self.known_stream(stream))
        if not capture or capture.origin != stream:
            return 0
        for member in capture.tails:
            del self._captures[member]
        nodes, joined = self._graphs[capture.graph].nodes, {*capture.tails[stream]}
        for handle in reversed(nodes):
            joined.update(nodes[handle].after if handle in joined else ())
        if stray := [node.name for handle, node in nodes.items() if handle not in joined]:
            raise fault(
                Kind.LAUNCH,
                f"{self.caller} ended a capture whose stream never waited for {stray[-1]}, which fails. Missing: an "
                "event from that other stream",
            )
        return capture.graph

    @serves("cudaStreamIsCapturing")
    def _is_capturing(self, stream: int, out: int) -> None:
        self.host.store(out, "i", self.is_capturing(stream))

    @serves("cudaStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_v2")
    def _describe_capture(self, stream: int, out: int, number: int, graph: int, dependencies: int) -> None:
        self._is_capturing(stream, out)
        if capture := self._captures.get(self.known_stream(stream)):
            if dependencies:
                raise self.lacking("cudaStreamGetCaptureInfo for a capture's dependencies")
            for place in filter(None, (number, graph)):
                self.host.store(place, "Q", capture.graph)

    @serves("cudaThreadExchangeStreamCaptureMode")
    def _exchange_mode(self, place: int) -> None:
        before, (self._thread_mode,) = self._thread_mode, self.host.load(place, "i")
        self.host.store(place, "i", before)

    @serves("cudaGraphCreate")
    def _create(self, out: int) -> None:
        self.host.store(out, "Q", self._new(Graph()))

    @serves("cudaGraphClone", "cudaGraphInstantiate", "cudaGraphInstantiateWithFlags")
    def _duplicate(self, out: int, graph: int) -> int:
        try:
            self._graph(graph).in_order()
        except CycleError:
            return Status.INVALID_VALUE
        self.host.store(out, "Q", self._new(Graph(dict(self._graph(graph).nodes))))
        return SUCCESS

    @serves("cudaGraphDestroy", "cudaGraphExecDestroy")
    def destroy_graph(self, graph: int) -> None:
        self._graph(graph)
        del self._graphs[graph]

    @serves("cudaGraphUpload")
    def _upload(self, graph: int) -> None:
        self._graph(graph)

    @serves("cudaGraphExecUpdate")
    def _update(self, ready: int, graph: int, out: int) -> int:
        def shape(nodes: dict[int, Node]) -> list[list[int]]:
            numbers = {handle: number for number, handle in enumerate(nodes)}
            return [sorted(numbers[each] for each in node.after) for node in nodes.values()]

        old, new = self._graph(ready).nodes, self._graph(graph).nodes
        is_alike = shape(old) == shape(new)
        self.host.store(out, "iQQ", 0 if is_alike else _TOPOLOGY_CHANGED, 0, 0)
        if is_alike:
            old.update(
                {handle: replace(node, after=old[handle].after) for handle, node in zip(old, new.values(), strict=True)}
            )
        return SUCCESS if is_alike else Status.UPDATE_FAILURE

    @serves("cudaGraphGetNodes", "cudaGraphGetRootNodes")
    def _list_nodes(self, graph: int, out: int, count: int) -> None:
        nodes = [each for each, node in self._graph(graph).nodes.items() if not ("Root" in self.called and node.after)]
        if out:
            (room,) = self.host.load(count, "Q")
            self.host.store(out, f"{room}Q", *[*(nodes := nodes[:room]), *[0] * room][:room])
        self.host.store(count, "Q", len(nodes))

    @serves("cudaGraphAddDependencies")
    def _add_edges(self, graph: int, sources: int, targets: int, data: int, count: int) -> None:
        if data:
            raise self.lacking("cudaGraphAddDependencies with data for its edges")
        nodes = self._graph(graph).nodes
        for source, target in zip(
            self._handles(graph, sources, count), self._handles(graph, targets, count), strict=True
        ):
            nodes[target] = replace(nodes[target], after=(*nodes[target].after, source))

    @serves(*(f"cudaGraphAdd{kind}Node" for kind in ("Kernel", "Memcpy", "Memset", "Host", "Empty", "ChildGraph")))
    def _add_node(self, out: int, graph: int, after: int, count: int, parameters: int) -> None:
        node = replace(self._described(parameters), after=self._handles(graph, after, count))
        self.host.store(out, "Q", self._add(graph, node))

    @serves("cudaGraphAddMemcpyNode1D")
    def _add_copy(self, out: int, graph: int, after: int, count: int, *rest: int) -> None:
        target, source, size, kind = rest[:4]
        action = self.copying(Rows(target, size, size, 1), Rows(source, size, size, 1), int_of(kind))
        self.host.store(out, "Q", self._add(graph, Node("a copy", action, self._handles(graph, after, count))))

    @serves("cudaGraphAddMemAllocNode", "cudaGraphAddMemFreeNode")
    def _add_lifetime(self, out: int, graph: int, after: int, count: int, subject: int) -> int:
        if "Alloc" in self.called:
            if status := self.allocate_as(None, subject + _ADDRESS_AT, *self.host.load(subject + _SIZE_AT, "Q")):
                return status
            (subject,) = self.host.load(subject + _ADDRESS_AT, "Q")
        node = Node(self.called, self.lifetime_of(subject, in_a_graph=True), self._handles(graph, after, count), True)
        self.host.store(out, "Q", self._add(graph, node))
        return SUCCESS

    @serves(*(f"cudaGraphExec{kind}NodeSetParams" for kind in ("Kernel", "Memcpy", "Memset", "Host")))
    def _change_node(self, graph: int, node: int, parameters: int) -> int:
        if node not in (nodes := self._graph(graph).nodes):
            return Status.INVALID_VALUE
        nodes[node] = replace(self._described(parameters), after=nodes[node].after)
        return SUCCESS

    @serves(*(f"cudaGraph{kind}NodeSetParams" for kind in ("Kernel", "Memcpy", "Memset", "Host")))
    def _change_original(self, node: int, parameters: int) -> int:
        """The graph that a node was added to is older than any copy of it."""
        graph = next((handle for handle, each in self._graphs.items() if node in each.nodes), None)
        return self._change_node(graph, node, parameters) if graph else Status.INVALID_VALUE

    def _described(self, parameters: int) -> Node:
        """Reads the parameters of a node, whose kind is in the name of the call."""
        if "Kernel" in self.called:
            stub, x, y, z, *block, shared_bytes, places = self.host.load(parameters, "Q7IQ")
            return Node(*self.launching(stub, Configuration((x, y, z), tuple(block), shared_bytes, DEFAULT), places))
        if "Memset" in self.called:
            address, pitch, value, size, width, height = self.host.load(parameters, "QQIIQQ")
            rows = Rows(address, pitch if height > 1 else width * size, width * size, height)
            return Node("a fill", self.filling(rows, value.to_bytes(4, "little")[:size]))
        if "Memcpy" in self.called:
            slices = self.slices_of_box(parameters)
            copies = (
                self.copying(Rows(a, to, *size), Rows(b, of, *size), kind) for a, to, b, of, *size, kind in slices
            )
            return Node("a copy", _in_a_row(copies))
        if "Host" in self.called:
            function, argument = self.host.load(parameters, "QQ")
            return Node("a host function", lambda _: self.host.call(function, argument))
        return self._as_one_node(self._graph(parameters) if "Child" in self.called else Graph())

    @staticmethod
    def _as_one_node(graph: Graph) -> Node:
        return Node("a child graph", _in_a_row(graph.nodes[handle].action for handle in graph.in_order()))

    @serves("cudaGraphLaunch")
    def launch_graph(self, handle: int, stream: int) -> None:
        """Each chain of nodes gets a stream, so that races between branches are found as between any streams."""
        graph, stream = self._graph(handle), self.known_stream(stream)
        if stream in self._captures:
            self.enqueue(stream, "a child graph", self._as_one_node(graph).action)
            return
        chains: dict[int, int] = {}  # the number of each node's chain, in an order in which the nodes can run
        last: dict[int, int] = {}  # the last node of each chain
        for each in graph.in_order():
            chain = next((chain for chain, tail in last.items() if tail in graph.nodes[each].after), len(last))
            chains[each], last[chain] = chain, each
        start, clocks = self.streams.position(stream), dict[int, Clock]()
        while len(graph.branches) < len(last) - 1:
            graph.branches.append(self.new_stream(name=f"branch {len(graph.branches) + 2} of a graph"))
        self.watches_streams |= bool(graph.branches)
        for each, chain in chains.items():
            node, own = graph.nodes[each], [stream, *graph.branches][chain]
            for clock in (start, *(clocks[earlier] for earlier in node.after)):
                self.streams.follow(own, clock)
            self.streams.enqueue(own, node.name, node.action, is_lifetime=node.is_lifetime, is_library=node.is_library)
            clocks[each] = self.streams.position(own)
        for tail in last.values():
            self.streams.follow(stream, clocks[tail])

    def _new(self, graph: Graph) -> int:
        self._graphs[handle := next(self.handles)] = graph
        return handle

    def _add(self, graph: int, node: Node) -> int:
        self._graph(graph).nodes[handle := next(self.handles)] = node
        return handle

    def _graph(self, handle: int) -> Graph:
        if handle not in self._graphs:
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} a graph that is destroyed or was never made")
        return self._graphs[handle]

    def _handles(self, graph: int, address: int, count: int) -> tuple[int, ...]:
        handles = self.host.load(address, f"{count}Q") if count else ()
        if not all(each in self._graph(graph).nodes for each in handles):
            raise fault(Kind.LAUNCH, f"{self.caller} gave {self.called} a node that is not in its graph")
        return handles


def _in_a_row(actions: Iterable[Action]) -> Action:
    listed = [*actions]

    def run(footprint: Footprint | None) -> None:
        for action in listed:
            action(footprint)

    return run
