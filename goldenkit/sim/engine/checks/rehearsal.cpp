// Runs a launch twice, with different values in what is unset of registers and local memory, and notes the first store
// whose value differs. It is for a build without optimisation, which keeps the faults that the optimiser erases.
#include <algorithm>

#include "checks/checks.h"

namespace {

constexpr size_t kMostStores = 1 << 20;

struct Store {
    u64 address, block;
    u32 instruction;
    u16 thread, size;
    u8 bytes[16];  // what the place held at the end

    bool operator==(const Store& other) const {
        return address == other.address && size == other.size && !std::memcmp(bytes, other.bytes, size);
    }
};

class StoreLog final : public Check {
  public:
    explicit StoreLog(std::vector<Store>& stores) : stores_(stores) {}

    bool hears(AccessKind kind) const override { return kind.writes && !kind.is_shared; }

    void access(Warp& warp, Access& access) override {
        FOR_LANES(lane, stores_.size() < kMostStores ? access.mask : 0)
            stores_.push_back({access.address(lane),
                               warp.block->number,
                               number_of(warp, access.in),
                               u16(warp.thread(lane)),
                               u16(std::min(access.size, 16u)),
                               {}});
    }

  private:
    std::vector<Store>& stores_;
};

std::vector<Store> rehearse_once(Request request, Outcome& outcome, Card& card, u8 local_poison) {
    std::vector<Store> stores;
    outcome = {};
    card.journal.clear();
    request.local_poison = local_poison;
    Machine machine(request, outcome, card);
    machine.is_rehearsal = true;
    machine.checks.add(journalling(machine));
    machine.checks.add(std::make_unique<StoreLog>(stores));
    try {
        run_grid(machine);
    } catch (const Stopped&) {
    }
    for (Store& store : stores) std::memcpy(store.bytes, reinterpret_cast<const u8*>(store.address), store.size);
    card.journal.swap();
    card.journal.clear();
    return stores;
}

}  // namespace

void rehearse(const Request& request, Outcome& outcome, Card& card) {
    card.conflicts.clear();
    card.printed.clear();
    // As floats these are huge and of opposite sign, so a sum, a minimum and a maximum each tell them apart.
    const std::vector<Store> first = rehearse_once(request, outcome, card, 0x7b);
    if (outcome.stop != Stop::none && (outcome.stop != Stop::out_of_steps || first.empty())) return;
    const std::vector<Store> second = rehearse_once(request, outcome, card, 0xf0);
    auto [one, other] = std::mismatch(first.begin(), first.end(), second.begin(), second.end());
    if (one == first.end() && other == second.end()) return;
    const Store& store = one == first.end() ? *other : *one;
    outcome.unset_local = {store.block, store.address, store.thread, store.instruction, Action::write, 1, {}};
}
