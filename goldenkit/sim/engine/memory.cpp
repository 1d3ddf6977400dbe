// Loads, stores and atomics.
#include "formats.h"
#include "ordering.h"

namespace {

// Calls `use` with the 32 values of an operand, as the type that it has.
template <class Use> void with_lanes(Warp& warp, Operand operand, Use use) {
    if (operand & kWide) use(warp.lanes<u64>(operand));
    else use(warp.lanes<u32>(operand));
}

template <class T> T fetch(const u8* place) {
    T value;
    std::memcpy(&value, place, sizeof value);
    return value;
}

template <class T> void load(Warp& warp, const Instruction& in, u32 mask) {
    u8* places[32];
    u32 size = in.count * sizeof(T);
    Operand base = in.operands[in.count];
    // All lanes read one parameter or constant.
    bool uniform = (base & kConstant) && (in.has(Mod::param) || in.has(Mod::constant)) && mask == kAllLanes;
    if (uniform) places[0] = locate(warp, in, 0, warp.get(base, 0) + in.offset, size, Action::read);
    bool in_a_row = !uniform && locate_all(warp, in, mask, base, size, Action::read, places);
    // The next warp will likely want what follows.
    if (in_a_row) __builtin_prefetch(places[0] + 32 * size), __builtin_prefetch(places[0] + 48 * size);
    for (u32 i = 0; i < in.count; ++i) {
        with_lanes(warp, in.operands[i], [&](auto* target) {
            u32 at = i * sizeof(T);
            if (uniform) std::fill_n(target, 32, fetch<T>(places[0] + at));
            else if (in_a_row && in.count == 1) copy_lanes(reinterpret_cast<T*>(places[0]), target);
            else if (in_a_row)
                for (u32 lane = 0; lane < 32; ++lane) target[lane] = fetch<T>(places[0] + lane * size + at);
            else for_lanes(mask, [&](u32 lane) { target[lane] = fetch<T>(places[lane] + at); });
        });
    }
}

// Which lane's store stays, and which lane's atomic comes first, is for the hardware to choose.
template <class Step> INLINE void in_order(Warp& warp, u32 mask, Step step) {
    if (warp.block->launch->order != Order::reverse) for_lanes(mask, step);
    else if (mask == kAllLanes) for (u32 lane = 32; lane--;) step(lane);
    else for (u32 lane; mask; mask ^= 1u << lane) step(lane = 31 - __builtin_clz(mask));
}

// A parameter, or another variable at a fixed place in the frame, is known to lie within it.
template <class T, Action action> void in_frame(Warp& warp, const Instruction& in, u32 mask) {
    const u64 *frames = warp.lanes<u64>(in.operands[action == Action::read]), offset = in.offset;
    with_lanes(warp, in.operands[action != Action::read], [&](auto* values) {
        for_lanes(mask, [=, first = warp.stacks.local(0) + offset, stride = warp.stacks.stride()](u32 lane) {
            u8* place = first + lane * stride + frames[lane];
            if (action == Action::read) values[lane] = fetch<T>(place);
            else std::memcpy(place, &values[lane], sizeof(T));
        });
    });
}

template <class T> void store(Warp& warp, const Instruction& in, u32 mask) {
    u8* places[32];
    bool in_a_row = locate_all(warp, in, mask, in.operands[0], in.count * sizeof(T), Action::write, places);
    warp.block->wrote |= in.has(Mod::global);
    for (u32 i = 0; i < in.count; ++i) {
        with_lanes(warp, in.operands[1 + i], [&](const auto* source) {
            T* row = in_a_row ? reinterpret_cast<T*>(places[0]) : nullptr;
            if (row && in.count == 1) copy_lanes(source, row);
            else if (row) for (u32 lane = 0; lane < 32; ++lane) row[lane * in.count + i] = T(source[lane]);
            else
                in_order(warp, mask,
                         [&](u32 lane) { std::memcpy(places[lane] + i * sizeof(T), &source[lane], sizeof(T)); });
        });
    }
}

// Calls `change` with each lane and its place. It tells whether it changed anything; if not, the lane may be polling.
template <class Change>
INLINE void update(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Change change) {
    u8* places[32];
    bool in_a_row = locate_all(warp, in, mask, base, size, Action::atomic, places);
    for (u32 lane = 1; in_a_row && lane < 32; ++lane) places[lane] = places[0] + lane * size;
    u32 changed = 0;
    if (warp.block->launch->stamp_budget && may_pass_on(warp, in)) {
        in_order(warp, mask, [&](u32 lane) {
            changed |= u32(change(lane, places[lane])) << lane;
            observe(warp, in, lane, places[lane], size);
            if (changed >> lane & 1) publish(warp, in, lane, places[lane], size);
        });
    } else {
        in_order(warp, mask, [&](u32 lane) { changed |= u32(change(lane, places[lane])) << lane; });
    }
    warp.polled &= ~changed;
}

template <class T> void add_integer(Warp& warp, const Instruction& in, u32 mask) {
    // A result that nobody wants goes to a narrow register.
    static T unwanted[32];
    T* results = sizeof(T) == 8 && !(in.operands[0] & kWide) ? unwanted : warp.results<T>(in.operands[0]);
    update(warp, in, mask, in.operands[1], sizeof(T),
           [=, addends = warp.lanes<T>(in.operands[2])](u32 lane, u8* place) {
               T addend = addends[lane], &sum = *reinterpret_cast<T*>(place);
               results[lane] = std::exchange(sum, sum + addend);
               return addend != 0;
           });
}

u64 updated(const Instruction& in, u64 old, u64 b, u64 c) {
    old = extended(old, in.type), b = extended(b, in.type);
    if (is_float(in.type))
        return in.has(Mod::add) ? float_add(in, old, b, 0, 0) : float_extreme(in, old, b, in.has(Mod::max));
    bool less = is_signed(in.type) ? s64(b) < s64(old) : b < old;
    if (in.has(Mod::add)) return old + b;
    if (in.has(Mod::min) || in.has(Mod::max)) return less == in.has(Mod::min) ? b : old;
    if (in.has(Mod::inc)) return old >= b ? 0 : old + 1;
    if (in.has(Mod::dec)) return !old || old > b ? b : old - 1;
    if (in.has(Mod::cas)) return old == b ? c : old;
    return in.has(Mod::both) ? old & b : in.has(Mod::either) ? old | b : in.has(Mod::one) ? old ^ b : b;
}

// A vector's atomic is one of these for each element. The first has their number as its count, to check the alignment.
void atomic(Warp& warp, const Instruction& in, u32 mask) {
    u32 size = bits_of(in.type) / 8 << in.has(Mod::x2);
    // A float's sum flushes subnormals in global memory, but not in shared memory.
    Instruction flushing = in;
    if (in.type == Type::f32) flushing.modifiers[0] |= u64(1) << u8(Mod::ftz);
    const std::vector<u8>& shared = warp.block->shared;
    update(warp, in, mask, in.operands[1], size * in.count, [&](u32 lane, u8* place) {
        u64 old = 0, b = warp.get(in.operands[2], lane), c = warp.get(in.operands[3], lane);
        std::memcpy(&old, place, size);
        u64 result = updated(u64(place) - u64(shared.data()) < shared.size() ? in : flushing, old, b, c);
        if (in.has(Mod::x2)) result = u16(result) | updated(in, old >> 16, b >> 16, 0) << 16;
        std::memcpy(place, &result, size);
        warp.set(in.operands[0], lane, old);
        return (result & low_bits(8 * size)) != old;
    });
}

// The operands are the halves of the result, the address, and the halves of each source.
void wide_atomic(Warp& warp, const Instruction& in, u32 mask) {
    update(warp, in, mask, in.operands[2], 16, [&](u32 lane, u8* place) {
        u64 old[2], given[4];
        std::memcpy(old, place, 16);
        for (u32 i = 0; i < 4; ++i) given[i] = warp.get(in.operands[3 + i], lane);
        if (!in.has(Mod::cas) || !std::memcmp(old, given, 16)) std::memcpy(place, given + 2 * in.has(Mod::cas), 16);
        warp.set(in.operands[0], lane, old[0]), warp.set(in.operands[1], lane, old[1]);
        return std::memcmp(place, old, 16) != 0;
    });
}

const bool provided = provide({
    {"ld.u8", load<u8>},
    {"ld.s8", load<s8>},
    {"ld.u16", load<u16>},
    {"ld.s16", load<s16>},
    {"ld.u32", load<u32>},
    {"ld.s32", load<s32>},
    {"ld.u64", load<u64>},
    {"st.u8", store<u8>},
    {"st.u16", store<u16>},
    {"st.u32", store<u32>},
    {"st.u64", store<u64>},
    {"ld.frame.u32", in_frame<u32, Action::read>},
    {"ld.frame.u64", in_frame<u64, Action::read>},
    {"st.frame.u32", in_frame<u32, Action::write>},
    {"st.frame.u64", in_frame<u64, Action::write>},
    {"atom", atomic},
    {"atom.add.32", add_integer<u32>},
    {"atom.add.64", add_integer<u64>},
    {"atom.b128", wide_atomic},
});

}  // namespace
