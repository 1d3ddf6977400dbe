// A decoded PTX instruction. abi.py mirrors these structs, and library.py reads the lists of names from the library.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <utility>

using u8 = std::uint8_t;
using s8 = std::int8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

#define GK_TYPES(X) \
    X(u8) X(u16) X(u32) X(u64) X(s8) X(s16) X(s32) X(s64) X(f16) X(bf16) X(f32) X(f64) X(tf32) X(e4m3) X(e5m2) X(pred)
// These are PTX's own.
// clang-format off
#define GK_PTX_MODIFIERS(X) \
    X(rn) X(rz) X(rm) X(rp) X(rna) X(rni) X(rzi) X(rmi) X(rpi) X(ftz) X(sat) X(satfinite) X(relu) X(approx) X(x2) \
    X(lo) X(hi) X(wide) X(cc) X(NaN) X(xorsign) X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(ls) X(hs) X(equ) X(neu) X(ltu) \
    X(leu) X(gtu) X(geu) X(num) X(nan) X(both) X(either) X(one) X(shiftamt) X(l) X(clamp) X(finite) X(infinite) \
    X(number) X(notanumber) X(normal) X(subnormal) X(f4e) X(b4e) X(rc8) X(ecl) X(ecr) X(rc16) X(up) X(down) X(bfly) \
    X(all) X(any) X(uni) X(add) X(min) X(max) X(inc) X(dec) X(exch) X(cas) X(popc) X(arrive) X(red) X(global) \
    X(shared) X(local) X(constant) X(param) X(cta) X(acquire) X(release) X(relaxed) X(aligned) X(async) X(proxy) \
    X(trans) X(parity) X(expect_tx) X(noinc) X(sp) X(read) X(multicast)
// clang-format on

// These are the decoder's.
#define GK_FLAGS(X)                                                          \
    X(negated)     /* its guard is */                                        \
    X(strong)      /* an atomic, or an access that is volatile or ordered */ \
    X(listens)     /* a strong read whose value steers its thread */         \
    X(used)        /* an atomic whose result is */                           \
    X(only_global) /* an atomic on a vector */                               \
    X(counted)     /* a barrier with a count of threads */                   \
    X(arrival)     /* at an mbarrier */                                      \
    X(drop)        /* such an arrival lowers the count for good */           \
    X(indirect)    /* a call through a pointer */                            \
    X(any_block)   /* shared::cluster */                                     \
    X(to_shared)   /* a bulk copy that signals an mbarrier */                \
    X(from_shared) /* one whose other side is shared memory too */           \
    X(raw)         /* its operands are no registers */                       \
    X(loads)                                                                 \
    X(stores)                                                                \
    X(moves)            /* what it does with its registers */                \
    X(stale) X(garbled) /* a replay has chosen it */

#define GK_MODIFIERS(X) GK_PTX_MODIFIERS(X) GK_FLAGS(X)

#define GK_ENUMERATOR(name) name,
enum class Type : u8 { GK_TYPES(GK_ENUMERATOR) };
// both, either and one stand for PTX's .and, .or and .xor, which are keywords here.
enum class Mod : u8 { GK_MODIFIERS(GK_ENUMERATOR) kCount };
static_assert(u8(Mod::kCount) <= 128, "an instruction has two words for them");

// The place of 32 values, one for each lane: a byte offset, and these two flags in its low bits.
using Operand = u32;
constexpr Operand kWide = 1;      // the values have 64 bits, not 32
constexpr Operand kConstant = 2;  // they are among the program's constants, not the warp's registers

// A branch, or an instruction that steers, may change which lanes run next. After a pause, other warps get a turn.
enum class Flow : u8 { straight, branch, steers, pauses };

struct Warp;
struct Instruction;
using Handler = void (*)(Warp&, const Instruction&, u32 mask);
struct NamedHandler {
    const char* name;
    Handler handler;
    Handler with_number = nullptr;  // a quicker one, for a second source that is the same in all lanes
    Flow flow = Flow::straight;
};
constexpr NamedHandler steering(const char* name, Handler handler) { return {name, handler, nullptr, Flow::steers}; }

// A handler is known by an opcode, or by a whole form such as "add.s32", which takes precedence.
using Handlers = std::initializer_list<NamedHandler>;

struct Instruction {
    Handler handler;
    u64 modifiers[2];
    s64 offset;           // from an address, or the number of a branch's target or of a call
    Operand operands[9];  // in the order of the text, with vectors spread out
    Operand second;       // the destination after `|`, or the carry
    Operand guard;        // the predicate, or 0
    Type type, source;    // the first and the last type in its name
    u8 count;             // of a vector's elements
    Flow flow;
    u32 site;            // instructions from one place in the source share it
    mutable u32 region;  // the one that it touched last, as a guess for the next time

    bool has(Mod modifier) const { return modifiers[u8(modifier) / 64] >> (u8(modifier) % 64) & 1; }
};

constexpr unsigned bits_of(Type type) {
    constexpr u8 bits[] = {8, 16, 32, 64, 8, 16, 32, 64, 16, 16, 32, 64, 32, 8, 8, 1};
    return bits[u8(type)];
}
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_float(Type type) { return type >= Type::f16 && type <= Type::e5m2; }
constexpr u64 low_bits(u64 count) { return count < 64 ? (u64(1) << count) - 1 : ~u64(0); }

constexpr u64 extended(u64 value, unsigned bits, bool with_sign) {
    return with_sign && (value >> (bits - 1) & 1) ? value | ~low_bits(bits) : value & low_bits(bits);
}
constexpr u64 extended(u64 value, Type type) { return extended(value, bits_of(type), is_signed(type)); }

#define INLINE inline __attribute__((always_inline))

template <class To, class From> INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}
