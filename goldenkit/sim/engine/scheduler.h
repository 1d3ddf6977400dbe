// Runs a launch: chooses the block, the warp and the lanes that go next.
#pragma once

#include <csignal>

#include "machine.h"

extern volatile std::sig_atomic_t time_is_up;

// Looks at whether an instruction uses a register that a wgmma in flight has yet to set.
void check_accumulators(Warp& warp, const Instruction& in, u32 mask);
void run_grid(Launch& launch);
// Gives a warp one turn, and tells whether it could use it.
bool run_warp(Warp& warp);
