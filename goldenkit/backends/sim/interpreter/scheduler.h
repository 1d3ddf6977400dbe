// Runs a launch: chooses the block, the warp and the lanes that go next.
#pragma once

#include <csignal>

#include "machine.h"

extern volatile std::sig_atomic_t time_is_up;

void run_grid(Launch& launch);
// Gives a warp one turn, and tells whether it could use it.
bool run_warp(Warp& warp);
