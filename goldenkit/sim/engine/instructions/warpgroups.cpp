// wgmma, whose results are there at once. checks/accumulators.cpp finds their use before the wait.
#include "core/async.h"
#include "instructions/fragments.h"

namespace {

// The places of the slots that follow the accumulators.
enum Extra { kBDescriptor, kKeepsSums, kScaleA, kScaleB, kTransposeA, kTransposeB, kA };

struct Descriptor {
    u32 start, leading, stride, span, phase;

    explicit Descriptor(u64 bits)
        : start((bits & 0x3fff) << 4),
          leading((bits >> 16 & 0x3fff) << 4),
          stride((bits >> 32 & 0x3fff) << 4),
          span(bits >> 62 ? 256 >> (bits >> 62) : 0),
          phase(bits >> 49 & 7) {}

    // The 16 bytes that are a line's first or second piece; or, if it is transposed, those of eight lines at one depth.
    u64 address(u32 line, u32 piece, bool is_transposed) const {
        u32 group = line / 8, width = span ? span : 16, offset;
        if (!is_transposed) offset = group * stride + line % 8 * width + piece * (span ? 16 : leading);
        else if (!span) offset = group * stride + piece % 8 * 16 + piece / 8 * leading;
        else offset = group % (span / 16) * 16 + group / (span / 16) * leading + piece % 8 * span + piece / 8 * stride;
        return in_shared(swizzled(start + offset - 128 * phase, span) + 128 * phase);
    }
};

template <class T>
void read_factor(Warp& warp, const Instruction& in, Descriptor descriptor, bool is_transposed, u32 first_line,
                 u32 lines, u32* matrix, std::pair<u32, u32> steps) {
    constexpr u32 kEach = 16 / sizeof(T);
    for (u32 done = 0; done < 2 * lines; done += 32) {
        u32 mask = u32(low_bits(2 * lines - done)), *targets[32];
        u64 addresses[32] = {};
        Places places;
        FOR_LANES(lane, mask) {
            u32 number = done + lane, line = is_transposed ? number / 16 * 8 : number / 2,
                piece = number % (is_transposed ? 16 : 2);
            addresses[lane] = descriptor.address(first_line + line, piece, is_transposed);
            targets[lane] = matrix + line * steps.first + piece * (is_transposed ? 1 : kEach) * steps.second;
        }
        locate_each(warp, in, mask, addresses, 16, Action::read, places);
        u32 step = is_transposed ? steps.first : steps.second;
        FOR_LANES(lane, mask)
            for (u32 i = 0; i < kEach; ++i) targets[lane][i * step] = reinterpret_cast<const T*>(places[lane])[i];
    }
}

void negate(u32* matrix, u32 count, u32 bits) {
    for (u32 i = 0; i < count; ++i) matrix[i] ^= 1u << (bits - 1);
}

// Each warp computes its own 16 rows. With `count`, a is in registers.
void start_product(Warp& warp, const Instruction& in, u32 mask) {
    if (!is_whole(warp, in, mask)) return;
    Product& product = product_of(warp, in);
    u32 bits = product.element_bits;
    Layout sums = Layout::of_sums(16, product.columns, bits_of(product.d_type));
    const Slot* extras = sums.read(warp, listed(warp, in), product.d);
    auto extra = [&](Extra which) { return warp.get(extras[which].offset, 0); };
    const u32 factor_count = in.count ? Layout::of_factor(16, product.depth, bits, false).registers() : 0;
    const ProductRegisters registers{listed(warp, in), extras + kA, sums.registers(), factor_count};
    tell(warp, &Check::product_starts, in, registers);
    if (!extra(kKeepsSums)) std::fill_n(product.d, 16 * product.columns, 0);

    AsyncStart start(warp.in_flight.emplace_back(), warp, in, mask, AsyncOperation::product);
    auto read = bits == 8 ? read_factor<u8> : bits == 16 ? read_factor<u16> : read_factor<u32>;
    if (in.count) Layout::of_factor(16, product.depth, bits, false).read(warp, extras + kA, product.a);
    else
        read(warp, in, Descriptor(extra(kA)), extra(kTransposeA), warp.number % 4 * 16, 16, product.a,
             {product.depth, 1});
    read(warp, in, Descriptor(extra(kBDescriptor)), extra(kTransposeB), 0, product.columns, product.b,
         {1, product.columns});
    if (s32(extra(kScaleA)) < 0) negate(product.a, 16 * product.depth, bits);
    if (s32(extra(kScaleB)) < 0) negate(product.b, product.depth * product.columns, bits);
    multiply(product, in, true);
    sums.write(warp, listed(warp, in), product.d);

    tell(warp, &Check::product_computed, in, registers);
}

// One thread may speak for its warpgroup after this, so its four warps wait together.
void wait_for_products(Warp& warp, const Instruction& in, u32 mask) {
    if (is_whole(warp, in, mask)) meet_warpgroup(warp, in);
}

void fence(Warp& warp, const Instruction&, u32) { tell(warp, &Check::product_fenced); }

}  // namespace

extern const Handlers kWarpgroups = {
    {"wgmma", start_product}, {"wgmma.fence", fence}, {"wgmma.wait_group", wait_for_products}};

void finish_products(Warp& warp, const Instruction& wait) {
    u32 kept = wait.operands[1];
    complete_groups(warp, AsyncOperation::product, kAllLanes, kept);
    tell(warp, &Check::products_finish, kept);
}
