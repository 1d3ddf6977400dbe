#include "tallies.h"

#include <algorithm>
#include <cmath>

namespace {

double exact_result(Warp& warp, const Instruction& in, u32 lane, const Tally& tally) {
    // Unsigned arithmetic subtracts by adding a number that is just short of 2^32.
    auto operand = [&](u32 number) {
        u32 bits = u32(warp.get(in.operands[number], lane));
        return tally.is_signed || bits >= 0xf0000000 ? double(s32(bits)) : double(bits);
    };
    switch (tally.watched) {
        case Arithmetic::add: return operand(1) + operand(2);
        case Arithmetic::sub: return operand(1) - operand(2);
        case Arithmetic::mul: return operand(1) * operand(2);
        case Arithmetic::mad: return operand(1) * operand(2) + operand(3);
        case Arithmetic::shl: return std::ldexp(operand(1), warp.get(in.operands[2], lane) & 63);
        default: return double(s64(warp.get(in.operands[1], lane)));
    }
}

}  // namespace

void tally(Warp& warp, const Instruction& in, u32 reached, u32 active) {
    Tally& tally = warp.block->launch->tallies[number_of(warp, in)];
    tally.reached += __builtin_popcount(reached), tally.active += __builtin_popcount(active);
    if (tally.watched == Arithmetic::none) return;
    FOR_LANES(lane, active) {
        double exact = exact_result(warp, in, lane, tally);
        tally.peak = std::max(tally.peak, std::abs(exact));
        bool wraps = exact < -0x1p31 || exact >= (tally.is_signed ? 0x1p31 : 0x1p32);
        if (wraps && !tally.wrap.happened) tally.wrap = event(warp, in, lane);
    }
}
