#include "rehearsal.h"

#include <algorithm>

#include "scheduler.h"

bool rehearsing = false;

namespace {

// In instructions of a warp. The first two blocks get the larger allowance.
constexpr u64 kCheap = 50'000, kMostInstructions = 200'000;
constexpr size_t kMostWrites = 1 << 20;

struct Write {
    u64 address, block;
    u32 instruction;
    u16 thread, size;
    u8 bytes[16];  // what it replaced, until it is undone, and then what it stored
};

std::vector<Write> journal;

std::vector<Write> rehearse_once(Launch& launch, u8 local_poison) {
    struct Undo {
        ~Undo() {
            for (auto write = journal.rbegin(); write != journal.rend(); ++write)
                std::swap_ranges(write->bytes, write->bytes + write->size, reinterpret_cast<u8*>(write->address));
            rehearsing = false;
        }
    };
    journal.clear();
    launch.local_poison = local_poison, launch.steps = 0, rehearsing = true;
    try {
        Undo undo;
        run_grid(launch);
    } catch (const Stopped&) {
    }
    if (launch.stop == Stop::out_of_steps) launch.stop = Stop::none;
    return std::move(journal);
}

}  // namespace

void rehearse(Launch& launch) {
    launch.most_steps = kMostInstructions;
    // As floats these are huge and of opposite sign, so a sum, a minimum and a maximum each tell them apart.
    std::vector<Write> first = rehearse_once(launch, 0x7b);
    if (launch.stop != Stop::none || (first.empty() && launch.steps > kMostInstructions)) return;
    std::vector<Write> second = rehearse_once(launch, 0xf0);
    auto same = [](const Write& a, const Write& b) {
        return a.address == b.address && a.size == b.size && !std::memcmp(a.bytes, b.bytes, a.size);
    };
    auto [one, other] = std::mismatch(first.begin(), first.end(), second.begin(), second.end(), same);
    if (one == first.end() && other == second.end()) return;
    const Write& write = one == first.end() ? *other : *one;
    launch.unset_local = {write.block, write.address, write.thread, write.instruction, Action::write, 1, {}};
}

void before_rehearsing_block(const Launch& launch, u64 blocks_started) {
    if (blocks_started >= 2 && launch.steps > kCheap) throw Stopped{};
}

void before_rehearsing_write(Warp& warp, const Access& access) {
    if (journal.size() > kMostWrites) throw Stopped{};
    FOR_LANES(lane, access.mask) {
        u16 thread = u16(32 * warp.number + lane);
        Write write{
            access.addresses[lane], warp.block->number, number_of(warp, access.in), thread, u16(access.size), {}};
        std::memcpy(write.bytes, reinterpret_cast<u8*>(write.address), write.size);
        journal.push_back(write);
    }
}
