// Decides whether two accesses that no barrier orders are a race, and what is missing between them.
#pragma once

#include "machine.h"

// The stamps of one place, by Action. Those of an action that its region has not seen are null.
using Cell = std::array<Stamp*, 3>;
// Of reads and of atomics it keeps two, so that one is another thread's than the next writer's.
constexpr u32 kKept[] = {2, 1, 2};

void record(Warp& warp, const Instruction& in, u32 lane, Action action, u64 address, const Stamp& past,
            Action past_action, Gap gap);
// Returns true if they turn out to be ordered.
bool consider(Warp& warp, const Access& access, u32 lane, const Cell& cell, const Stamp& past, Action past_action);
void forget_conflicts();
