// Notes what the order of atomics may explain of a difference between two runs: it digests the values that they return
// to each thread, and marks the regions in which they add floats.
#include "checks/checks.h"

namespace {

class AtomicsOrder final : public Check {
  public:
    explicit AtomicsOrder(Machine& machine) : outcome_(machine.outcome) {}

    bool hears(AccessKind kind) const override { return kind.writes && kind.is_strong; }

    void access(Warp& warp, Access& access) override {
        if (access.action == Action::atomic && is_float(access.in.type) && access.in.has(Mod::add) &&
            !access.region.first_float_atomic)
            access.region.first_float_atomic = number_of(warp, access.in) + 1;
    }

    // An atomic that changes nothing may be a poll, and how often a thread polls explains nothing.
    void atomic_done(Warp& warp, const Instruction& in, u32, const Places&, u32, u32 changed) override {
        const u64 first_thread = warp.block->number << 10 | warp.thread(0);
        u64 sum = 0;
        FOR_LANES(lane, in.has(Mod::used) ? changed : 0) {
            const u64 bits = ((first_thread + lane) << 32 ^ warp.get(in.operands[0], lane)) * 0x9e3779b97f4a7c15;
            sum += bits ^ bits >> 29;
        }
        outcome_.atomics_digest += sum;
    }

  private:
    Outcome& outcome_;
};

}  // namespace

std::unique_ptr<Check> atomics_order(Machine& machine) { return std::make_unique<AtomicsOrder>(machine); }
