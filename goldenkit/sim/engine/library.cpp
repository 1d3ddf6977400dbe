// The functions that Python calls, and the record of what ended a launch.
#include <csignal>
#include <cstdio>
#include <map>

#include "conflicts.h"
#include "ordering.h"
#include "rehearsal.h"
#include "scheduler.h"
#include "staleness.h"
#include "stamps.h"

namespace {

std::map<std::string, NamedHandler>& handlers() {
    static std::map<std::string, NamedHandler> known;
    return known;
}

// Returns false if the host ran out of memory.
bool supervised(void (*run)(Launch&), Launch& launch) {
    auto before = std::signal(SIGURG, [](int) { time_is_up = 1; });
    bool had_room = true;
    time_is_up = 0;
    start_accounts(launch);
    try {
        run(launch);
    } catch (const Stopped&) {
    } catch (const std::bad_alloc&) {
        had_room = false;
    }
    forget_stamps(), forget_conflicts(), forget_flags(), forget_history(), close_accounts();
    std::signal(SIGURG, before);
    return had_room;
}

}  // namespace

bool provide(Handlers provided) {
    for (const NamedHandler& each : provided) handlers().emplace(each.name, each);
    return true;
}

Event event(const Warp& warp, const Instruction& in, u32 lane, u64 address, Action action) {
    Event made{warp.block->number, address, 32 * warp.number + lane, number_of(warp, in), action, 1, {}};
    const u32 depth = warp.stacks.depth[lane];
    for (u32 i = 0; i < kMostCallers && i < depth; ++i)
        made.callers[i] = warp.stacks.calls[depth - 1 - i].site[lane] + 1;
    return made;
}

void stop(const Warp& warp, const Event& fault, Stop why, const std::string& text) {
    Launch& launch = *warp.block->launch;
    launch.stop = why, launch.fault = fault;
    std::snprintf(launch.text, sizeof launch.text, "%s", text.c_str());
    throw Stopped{};
}

#define GK_EXPORT extern "C" __attribute__((visibility("default")))
#define GK_WORD(name) #name " "

GK_EXPORT const char* gk_types() { return GK_TYPES(GK_WORD); }
GK_EXPORT const char* gk_modifiers() { return GK_MODIFIERS(GK_WORD); }

GK_EXPORT Handler gk_handler(const char* name, bool with_number) {
    auto found = handlers().find(name);
    return found == handlers().end() ? nullptr : with_number ? found->second.with_number : found->second.handler;
}

GK_EXPORT bool gk_launch(Launch* launch) { return supervised(run_grid, *launch); }
GK_EXPORT bool gk_rehearse(Launch* launch) { return supervised(rehearse, *launch); }
