// Loads, stores, atomics and fences.
#include "core/machine.h"
#include "instructions/formats.h"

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
    Places places;
    const u32 count = in.count, size = count * sizeof(T);
    locate_all(warp, in, mask, in.operands[count], size, Action::read, places);
    const u8* first = places[__builtin_ctz(mask)];
    // The next warp will likely want what follows.
    if (places.shape == Places::row) __builtin_prefetch(first + 32 * size), __builtin_prefetch(first + 48 * size);
    for (u32 i = 0; i < count; ++i) {
        with_lanes(warp, in.operands[i], [&](auto* __restrict target) {
            using Register = std::remove_reference_t<decltype(*target)>;
            const u32 at = i * sizeof(T);
            if (places.shape == Places::same) assign_lanes(target, mask, Register(fetch<T>(first + at)));
            else if (places.shape == Places::row && count == 1) copy_lanes(reinterpret_cast<const T*>(first), target);
            else if (places.shape == Places::listed)
                for_lanes(mask, [&](u32 lane) { target[lane] = fetch<T>(places.list[lane] + at); });
            else
                for_lanes(mask, [&, start = places.start + at](u32 lane) {
                    target[lane] = fetch<T>(start + places.offsets[lane]);
                });
        });
    }
}

INLINE bool is_reversed(const Warp& warp) { return warp.block->request->order == Order::reverse; }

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
    Places places;
    const u32 count = in.count;
    locate_all(warp, in, mask, in.operands[0], count * sizeof(T), Action::write, places);
    // A block that waits may well write its own shared memory, to tell its other threads what one has seen.
    if (in.has(Mod::global)) {
        warp.polled &= ~mask;
        warp.block->wrote = true;
    }
    for (u32 i = 0; i < count; ++i) {
        with_lanes(warp, in.operands[1 + i], [&](const auto* source) {
            if (places.shape == Places::row && count == 1) return copy_lanes(source, reinterpret_cast<T*>(places[0]));
            in_order(is_reversed(warp), mask,
                     [&](u32 lane) { std::memcpy(places[lane] + i * sizeof(T), &source[lane], sizeof(T)); });
        });
    }
}

// Calls `change` with each lane and its place. It tells whether it changed anything; if not, the lane may be polling.
template <class Change>
INLINE void update(Warp& warp, const Instruction& in, u32 mask, Operand base, u32 size, Change change) {
    FOR_LANES(lane, in.has(Mod::only_global) ? mask : 0)
        if (!is_global(warp.get(base, lane)))
            stop(warp, in, lane, Stop::crash, "used an atomic on a vector outside global memory, where there is none");
    Places places;
    locate_all(warp, in, mask, base, size, Action::atomic, places);
    u32 changed = 0;
    in_order(is_reversed(warp), mask, [&](u32 lane) { changed |= u32(change(lane, places[lane])) << lane; });
    tell(warp, &Check::atomic_done, in, mask, places, size, changed);
    warp.polled &= ~changed;
}

void fence(Warp& warp, const Instruction& in, u32 mask) { tell(warp, &Check::fence, in, mask); }

template <class T> void add_integer(Warp& warp, const Instruction& in, u32 mask) {
    // A result that nobody wants goes to a narrow register.
    T unwanted[32];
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

}  // namespace

extern const Handlers kMemory = {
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
    {"fence", fence},
    {"atom", atomic},
    {"atom.add.32", add_integer<u32>},
    {"atom.add.64", add_integer<u64>},
    {"atom.b128", wide_atomic},
};
