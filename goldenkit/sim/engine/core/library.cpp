// The functions that Python calls, and the record of what ended a launch.
#include <csignal>
#include <cstdio>

#include "checks/checks.h"

extern const Handlers kBarrierHandlers, kClusters, kCollectives, kCommonFloats, kCommonIntegers, kComparisons, kControl,
    kConversions, kCopies, kFloats, kFragments, kIntegers, kMbarriers, kMemory, kSpaces, kWarpgroups;

namespace {

// The engine's one mutable global, since a signal's handler can reach nothing else.
volatile std::sig_atomic_t signalled = 0;

// Returns false if the host ran out of memory.
bool supervised(void (*run)(const Request&, Outcome&, Card&), Card& card, const Request& request, Outcome& outcome) {
    signalled = 0;
    auto before = std::signal(SIGURG, [](int) { signalled = 1; });
    bool had_room = true;
    try {
        run(request, outcome, card);
    } catch (const std::bad_alloc&) {
        had_room = false;
    }
    std::signal(SIGURG, before);
    outcome.conflicts = card.conflicts.data();
    outcome.conflict_count = card.conflicts.size();
    outcome.printed = card.printed.data();
    outcome.printed_size = card.printed.size();
    return had_room;
}

}  // namespace

bool time_is_up() { return signalled; }

Event event(const Warp& warp, const Instruction& in, u32 lane, u64 address, Action action) {
    Event made{warp.block->number, address, warp.thread(lane), number_of(warp, in), action, 1, {}};
    const u32 depth = warp.stacks.depth[lane];
    for (u32 i = 0; i < kMostCallers && i < depth; ++i)
        made.callers[i] = warp.stacks.calls[depth - 1 - i].site[lane] + 1;
    return made;
}

void stop(const Warp& warp, const Event& fault, Stop why, const std::string& text) {
    Outcome& outcome = warp.machine->outcome;
    outcome.stop = why;
    outcome.fault = fault;
    std::snprintf(outcome.text, sizeof outcome.text, "%s", text.c_str());
    throw Stopped{};
}

#define GK_EXPORT extern "C" __attribute__((visibility("default")))
#define GK_WORD(name) #name " "

GK_EXPORT const char* gk_types() { return GK_TYPES(GK_WORD); }
GK_EXPORT const char* gk_modifiers() { return GK_MODIFIERS(GK_WORD); }

GK_EXPORT const NamedHandler* gk_handler(const char* name) {
    for (const Handlers* table :
         {&kCommonIntegers, &kCommonFloats, &kMemory, &kBarrierHandlers, &kClusters, &kCollectives, &kComparisons,
          &kControl, &kConversions, &kCopies, &kFloats, &kFragments, &kIntegers, &kMbarriers, &kSpaces, &kWarpgroups})
        for (const NamedHandler& each : *table)
            if (!std::strcmp(each.name, name)) return &each;
    return nullptr;
}

GK_EXPORT Card* gk_new_card() { return new Card; }
GK_EXPORT void gk_delete_card(Card* card) { delete card; }
GK_EXPORT Journal* gk_take_journal(Card* card) { return new Journal(std::exchange(card->journal, {})); }
GK_EXPORT void gk_swap_journal(Journal* journal) { journal->swap(); }
GK_EXPORT void gk_delete_journal(Journal* journal) { delete journal; }

GK_EXPORT bool gk_launch(Card* card, const Request* request, Outcome* outcome) {
    return supervised(run_checked, *card, *request, *outcome);
}

GK_EXPORT bool gk_rehearse(Card* card, const Request* request, Outcome* outcome) {
    return supervised(rehearse, *card, *request, *outcome);
}
