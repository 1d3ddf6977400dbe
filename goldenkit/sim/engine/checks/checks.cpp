// Chooses the checks of a launch. They hear of each access in the order in which they are added.
#include "checks/checks.h"

namespace {

void add_race_checks(Machine& machine, HappensBefore& order, Conflicts& conflicts) {
    machine.checks.add(race_detector(machine, order, conflicts));
    machine.checks.add(accumulators(machine, conflicts));
    if (machine.request.staling) machine.checks.add(stale_reads(machine, order));
}

void run_once(const Request& request, Outcome& outcome, Card& card) {
    Conflicts conflicts(card.conflicts);
    Machine machine(request, outcome, card);
    Checks& checks = machine.checks;
    if (request.held.happened) checks.add(held_access(machine));
    checks.add(request.chosen_count ? dropped_stores() : journalling(machine));
    if (request.has_marks) checks.add(footprint());
    if (request.is_dependent) checks.add(dependent_launch(machine));
    if (request.tallies) checks.add(tallies(machine));
    if (request.finds_unwritten) {
        checks.add(unwritten_shared(machine));
        checks.add(unwritten_global(machine));
        checks.add(atomics_order(machine));
    }
    if (request.record_budget) {
        // An access is judged by what its thread knew before it, so the clocks must hear of it last.
        auto order = std::make_unique<HappensBefore>(machine);
        add_race_checks(machine, *order, conflicts);
        checks.add(std::move(order));
    }
    if (any_lane<u32>([&](u64 warp) { return request.garbled[warp]; })) checks.add(garbled_reads(machine));
    run_grid(machine);
}

}  // namespace

void run_checked(const Request& request, Outcome& outcome, Card& card) {
    for (;; card.journal.swap()) {
        outcome = {};
        card.journal.clear();
        card.conflicts.clear();
        card.printed.clear();
        for (Region* region = request.regions; region < request.regions + request.region_count; ++region)
            region->first_read = region->first_write = region->first_float_atomic = 0;
        try {
            return run_once(request, outcome, card);
        } catch (const Stopped&) {
            return;
        } catch (const OutOfRecords&) {
            outcome.stop = Stop::out_of_records;
            return;
        } catch (const StartOver&) {
        }
    }
}
