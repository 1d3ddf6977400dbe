// Counts the lanes that reach each instruction, and watches how large the steps on the way to an index get.
#include "checks/checks.h"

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

class Tallies final : public Check {
  public:
    explicit Tallies(Machine& machine) : tallies_(machine.request.tallies) {}

    void block_starts(Block& block) override {
        for (Warp& warp : block.warps) ++warp.watchers;
    }

    void instruction(Warp& warp, const Instruction& in, u32 reached, u32 active) override {
        Tally& tally = tallies_[number_of(warp, in)];
        tally.reached += __builtin_popcount(reached);
        tally.active += __builtin_popcount(active);
        FOR_LANES(lane, tally.watched == Arithmetic::none ? 0 : active) {
            const double exact = exact_result(warp, in, lane, tally);
            tally.peak = std::max(tally.peak, std::abs(exact));
            const bool wraps = exact < -0x1p31 || exact >= (tally.is_signed ? 0x1p31 : 0x1p32);
            if (wraps && !tally.wrap.happened) tally.wrap = event(warp, in, lane);
        }
    }

  private:
    Tally* tallies_;
};

}  // namespace

std::unique_ptr<Check> tallies(Machine& machine) { return std::make_unique<Tallies>(machine); }
