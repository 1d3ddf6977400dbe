// Changes and tests the state space of an address.
#include "core/local_pointers.h"
#include "instructions/lanewise.h"

namespace {

u64 to_generic(const Instruction& in, u64 a, u64, u64, u64) { return window_of(in) + u32(a); }
u64 from_generic(const Instruction&, u64 a, u64, u64, u64) { return u32(a); }

void test_space(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 address = warp.get(in.operands[1], lane);
        const Region* region = find_region(*warp.block->request, address, 1);
        bool constant = region && region->space == Space::constant;
        bool parameter = region && region->space == Space::parameter;
        bool global = is_global(address) && !constant && !parameter;
        bool inside = in.has(Mod::constant) ? constant : in.has(Mod::param) ? parameter : global;
        if (window_of(in)) inside = address >> 60 == window_of(in) >> 60;
        if (u32 rank = u32(address) >> 24; inside && in.has(Mod::shared) && !in.has(Mod::any_block) && rank)
            inside = rank - 1 == rank_of(*warp.block);
        warp.set(in.operands[0], lane, inside);
    }
}

}  // namespace

extern const Handlers kSpaces = {
    {"cvta", each<to_generic>},
    {"cvta.to", each<from_generic>},
    {"isspacep", test_space},
    SAME("bounded", u64, bounded(a + b, c)),
    UNARY("cvta.local", u64, u64, kLocalWindow + u32(a)),
};
