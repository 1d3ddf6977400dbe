"""Seeded random programs whose lanes part, loop, call and meet again. None has undefined behaviour."""

import random

COUNT = 48
OPERATIONS = (
    *(f"(A {sign} B)" for sign in "+-*^&|"),
    "(A / (B | 1))", "(A % (B % 1000 + 1))", "(A << (B & 31))", "(u32)((int)A >> (B & 31))", "(A < B ? A + 1 : B)",
    "(u32)max((int)A, (int)B)", "(u32)(((u64)A * B) >> 20)", "(u32)(short)(A + B)", "(u32)(signed char)(A ^ B)",
    "(__popc(A) + B)", "slots[(A + B) % 5]", "recurse(A % 4, B)", "functions[A % 2](B)",
    "__float_as_uint(__fmaf_rn((float)A, 0.37f, __fsqrt_rn((float)B)))",
    "(u32)__double2int_rd(__ddiv_rn((int)A, B % 97 + 0.5))",
)  # fmt: skip


class Writer:
    def __init__(self, seed):
        self.chance = random.Random(seed).random  # the one method that Python promises to keep as it is

    def pick(self, choices):
        return choices[int(self.chance() * len(choices))]

    def value(self, depth=2):
        if not depth or self.chance() < 0.2:
            return self.pick(("a", "b", "c", "d", "threadIdx.x", f"{int(self.chance() * 300)}u"))
        return self.pick(OPERATIONS).replace("A", self.value(depth - 1)).replace("B", self.value(depth - 1))

    def block(self, depth, *, together, in_loop=False):
        statements = (self.statement(depth, together, in_loop) for _ in range(self.pick((2, 3))))
        return "{ " + " ".join(statements) + " }"

    def statement(self, depth, together, in_loop):
        """Threads meet only where all are sure to come, which is where `together` is set."""
        kinds = ["set", "set", "slot", *["leave"] * in_loop, *["if", "loop", "switch"] * min(depth, 2)]
        kind = self.pick(kinds + ["shuffle", "exchange", "subset", "rounds"] * (together and depth > 0))
        name, value, test = self.pick("abcd"), self.value(), f"{self.value(1)} % {self.pick((2, 3, 5))}"

        def apart(in_loop=in_loop):
            return self.block(depth - 1, together=False, in_loop=in_loop)

        match kind:
            case "set":
                return f"{name} += {value};"
            case "slot":
                return f"slots[{name} % 5] = {value};"
            case "leave":
                return f"if ({test}) {self.pick(('break', 'continue'))};"
            case "if":
                return f"if ({test}) {apart()} else {apart()}"
            case "loop":
                return f"for (u32 left = {value} % 5; left--;) {apart(in_loop=True)}"
            case "switch":
                cases = " ".join(f"case {n}: {apart()} {self.pick(('break;', 'break;', ''))}" for n in range(3))
                return f"switch ({value} % 4) {{ {cases} }}"
            case "shuffle":
                return f"{name} ^= __shfl_sync(~0u, {value}, {self.value(1)} % 32);"
            case "exchange":
                read = f"{name} += shared_cells[{self.value(1)} % 64].x;"
                return f"shared_cell->x = {value}; __syncthreads(); {read} __syncthreads();"
            case "subset":
                total = f"{apart()} {name} += __reduce_add_sync(some, {value});"
                return f"if (u32 some = __ballot_sync(~0u, {test}); some >> threadIdx.x % 32 & 1) {{ {total} }}"
        return f"for (u32 left = 1 + blockIdx.x % 3; left--;) {self.block(depth - 1, together=True)}"


def random_checks():
    start = "u32 a = IN(2, 0).x, b = IN(2, 1).x, c = IN(2, 2).x, d = IN(2, 3).x, slots[5] = {1, 2, 3, 4, 5};"
    end = "for (u32 each : slots) a = 31 * a + each; keep(r, 31 * a + b); keep(r, 31 * c + d);"
    for seed in range(COUNT):
        writer = Writer(seed)
        yield f"random kernel {seed}", " ".join([start, *(writer.block(2, together=True) for _ in range(2)), end])
