// Comparisons, and the choices that follow from them.
#include "core/machine.h"
#include "instructions/formats.h"

namespace {

bool holds(const Instruction& in, u64 a, u64 b) {
    Type type = in.source;
    a = extended(a, type), b = extended(b, type);
    bool less = is_signed(type) ? s64(a) < s64(b) : a < b, equal = a == b;
    if (is_float(type)) {
        double x = decode(a, type, in.has(Mod::ftz)), y = decode(b, type, in.has(Mod::ftz));
        less = x < y, equal = x == y;
        if (std::isunordered(x, y)) {
            for (Mod unordered : {Mod::equ, Mod::neu, Mod::ltu, Mod::leu, Mod::gtu, Mod::geu, Mod::nan})
                if (in.has(unordered)) return true;
            return false;
        }
    }
    if (in.has(Mod::eq) || in.has(Mod::equ)) return equal;
    if (in.has(Mod::ne) || in.has(Mod::neu)) return !equal;
    if (in.has(Mod::lt) || in.has(Mod::ltu) || in.has(Mod::lo)) return less;
    if (in.has(Mod::le) || in.has(Mod::leu) || in.has(Mod::ls)) return less || equal;
    if (in.has(Mod::gt) || in.has(Mod::gtu) || in.has(Mod::hi)) return !less && !equal;
    if (in.has(Mod::ge) || in.has(Mod::geu) || in.has(Mod::hs)) return !less;
    return in.has(Mod::num);
}

bool joined(const Instruction& in, bool truth, bool c) {
    return in.has(Mod::both) ? truth && c : in.has(Mod::either) ? truth || c : in.has(Mod::one) ? truth != c : truth;
}

void set_predicates(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane), c = warp.get(in.operands[3], lane);
        bool first = holds(in, a, b), second = in.has(Mod::x2) ? holds(in, a >> 16, b >> 16) : !first;
        warp.set(in.operands[0], lane, joined(in, first, c));
        warp.set(in.second, lane, joined(in, second, c));
    }
}

u64 set(const Instruction& in, u64 a, u64 b, u64 c) {
    return !joined(in, holds(in, a, b), c) ? 0 : is_float(in.type) ? encode(in, 1.0, in.type) : ~u64(0);
}

// Both halves of a packed type are joined with the same predicate.
void set_numbers(Warp& warp, const Instruction& in, u32 mask) {
    FOR_LANES(lane, mask) {
        const u64 a = warp.get(in.operands[1], lane), b = warp.get(in.operands[2], lane),
                  c = warp.get(in.operands[3], lane);
        const u64 low = set(in, a, b, c);
        warp.set(in.operands[0], lane, in.has(Mod::x2) ? u16(low) | set(in, a >> 16, b >> 16, c) << 16 : low);
    }
}

u64 select(const Instruction&, u64 a, u64 b, u64 c, u64) { return c ? a : b; }

u64 select_by_sign(const Instruction& in, u64 a, u64 b, u64 c, u64) {
    return (is_float(in.source) ? decode(c, in.source, in.has(Mod::ftz)) >= 0 : s32(c) >= 0) ? a : b;
}

}  // namespace

extern const Handlers kComparisons = {
    {"setp", set_predicates}, {"set", set_numbers}, {"selp", each<select>}, {"slct", each<select_by_sign>}};
