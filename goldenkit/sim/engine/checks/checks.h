// The checks, each of which is one file beside this one.
#pragma once

#include "checks/conflicts.h"

// Runs a launch with the checks that its request asks for.
void run_checked(const Request& request, Outcome& outcome, Card& card);
// Runs a launch for its faults alone, and leaves all memory as it was.
void rehearse(const Request& request, Outcome& outcome, Card& card);

// The race detector throws this when it turns out to need the reads of a region that it has not recorded.
struct StartOver {};

std::unique_ptr<Check> accumulators(Machine&, Conflicts&);
std::unique_ptr<Check> atomics_order(Machine&);
std::unique_ptr<Check> dependent_launch(Machine&);
std::unique_ptr<Check> dropped_stores();
std::unique_ptr<Check> footprint();
std::unique_ptr<Check> garbled_reads(Machine&);
std::unique_ptr<Check> held_access(Machine&);
std::unique_ptr<Check> journalling(Machine&);
std::unique_ptr<Check> race_detector(Machine&, HappensBefore&, Conflicts&);
std::unique_ptr<Check> stale_reads(Machine&, HappensBefore&);
std::unique_ptr<Check> tallies(Machine&);
std::unique_ptr<Check> unwritten_global(Machine&);
std::unique_ptr<Check> unwritten_shared(Machine&);
