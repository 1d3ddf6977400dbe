// What a `tex` instruction does, by the Programming Guide's appendix on texture fetching. sim runs a call of this in
// its place, so that a fetch gets the checks of any other read. sim/runtime/textures.py writes the struct.
enum { Wrap, Clamp, Mirror, Border };
enum { Signed, Unsigned, Float };

struct Texture {
    const char* texels;
    unsigned long long pitch;
    int width, height, channels, bits, kind, mode_x, mode_y, filters, scales, is_normalised;
    unsigned border[4];
};

// Returns -1 for the border.
__device__ __forceinline__ int within(int i, int size, int mode, bool is_normalised) {
    if (mode == Border) return 0 <= i && i < size ? i : -1;
    if (mode == Clamp || !is_normalised) return min(max(i, 0), size - 1);
    const int period = mode == Wrap ? size : 2 * size;
    i = (i % period + period) % period;
    return i < size ? i : period - 1 - i;
}

__device__ __forceinline__ unsigned texel(const Texture& t, int x, int y, int channel) {
    if (channel >= t.channels) return 0;
    if (x < 0 || y < 0) return t.border[channel];
    const char* at = t.texels + y * t.pitch + ((long long)x * t.channels + channel) * (t.bits / 8);
    if (t.bits == 32) return *(const unsigned*)at;
    const int raw = t.bits == 8 ? *(const unsigned char*)at : *(const unsigned short*)at, unused = 32 - t.bits;
    if (t.kind == Float) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"((unsigned short)raw));
        return __float_as_uint(wide);
    }
    const int value = t.kind == Signed ? int(unsigned(raw) << unused) >> unused : raw;
    if (!t.scales) return value;
    return __float_as_uint(fmaxf(float(value) / ((1 << (t.bits - (t.kind == Signed))) - 1), -1));
}

// The lower two bits of `how` are the channel. Then come: the coordinates are floats, and there are two of them.
extern "C" __device__ __noinline__ unsigned gk_texture(const Texture* texture, unsigned x, unsigned y, int how) {
    const Texture& t = *texture;
    const int channel = how & 3;
    if (!(how & 4)) return x < t.width && y < t.height ? texel(t, x, y, channel) : 0;
    const float u = __uint_as_float(x) * (t.is_normalised ? t.width : 1);
    const float v = how & 8 ? __uint_as_float(y) * (t.is_normalised ? t.height : 1) : 0.5f;
    auto at = [&](int i, int j) {
        i = within(i, t.width, t.mode_x, t.is_normalised);
        return texel(t, i, how & 8 ? within(j, t.height, t.mode_y, t.is_normalised) : 0, channel);
    };
    if (!t.filters) return at(__float2int_rd(u), __float2int_rd(v));
    // A weight has eight bits after the point.
    const int fixed_u = __float2int_rd((u - 0.5f) * 256 + 0.5f), fixed_v = __float2int_rd((v - 0.5f) * 256 + 0.5f);
    float sum = 0;
    for (int corner = 0; corner < 4; ++corner) {
        const int right = corner & 1, lower = corner >> 1, a = fixed_u & 255, b = fixed_v & 255;
        if (const int weight = (right ? a : 256 - a) * (lower ? b : 256 - b))
            sum += weight / 65536.0f * __uint_as_float(at((fixed_u >> 8) + right, (fixed_v >> 8) + lower));
    }
    return __float_as_uint(sum);
}

// The compiler would drop the function, or fit it to its one caller, without this.
extern "C" __global__ void keeper(void** place) { *place = (void*)gk_texture; }
