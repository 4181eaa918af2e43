/* Faster twins of the loops in planes.py and differences.py, which give the same bytes.
 * They are optional: the build compiles them where it finds a compiler. Callers check all sizes.
 */

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Elements are read as little-endian numbers."
#endif

/* Each loop is inlined with a constant width, so that the compiler can vectorize it. */
#define INLINE static inline __attribute__((always_inline))
#define WITH_WIDTH(width, loop, ...) \
    (width == 1 ? loop(1, __VA_ARGS__) : width == 2 ? loop(2, __VA_ARGS__) \
     : width == 4 ? loop(4, __VA_ARGS__) : loop(8, __VA_ARGS__))

INLINE void split(int width, int sign_moved, size_t count, const uint8_t *restrict chunk,
                  uint8_t *restrict planes) {
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[8];
        for (int k = 0; k < width; k++) bytes[k] = chunk[i * width + k];
        if (sign_moved && width > 1) {
            uint8_t low = bytes[width - 2], high = bytes[width - 1];
            bytes[width - 2] = (high & 0x80) | (low & 0x7F);
            bytes[width - 1] = (uint8_t)(high << 1) | low >> 7;
        }
        for (int k = 0; k < width; k++) planes[k * count + i] = bytes[k];
    }
}

INLINE void join(int width, int sign_moved, size_t count, const uint8_t *const *planes,
                 uint8_t *restrict chunk) {
    const uint8_t *rows[8];
    memcpy(rows, planes, width * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        uint8_t bytes[8];
        for (int k = 0; k < width; k++) bytes[k] = rows[k][i];
        if (sign_moved && width > 1) {
            uint8_t low = bytes[width - 2], exponent = bytes[width - 1];
            bytes[width - 2] = (uint8_t)(exponent << 7) | (low & 0x7F);
            bytes[width - 1] = (low & 0x80) | exponent >> 1;
        }
        for (int k = 0; k < width; k++) chunk[i * width + k] = bytes[k];
    }
}

void split_planes(size_t width, size_t sign_moved, size_t count, const void *chunk, void *planes) {
    sign_moved ? WITH_WIDTH(width, split, 1, count, chunk, planes)
               : WITH_WIDTH(width, split, 0, count, chunk, planes);
}

void join_planes(size_t width, size_t sign_moved, size_t count, const void *planes, void *chunk) {
    sign_moved ? WITH_WIDTH(width, join, 1, count, planes, chunk)
               : WITH_WIDTH(width, join, 0, count, planes, chunk);
}

/* Elements are moved a tile at a time, and the arithmetic has loops of its own that vectorize. */
enum { GROUPS = 256, TILE = 1024 };

#define DIFFERENCES(bits) \
    typedef uint##bits##_t word##bits __attribute__((aligned(1), may_alias)); \
    INLINE word##bits sign##bits(word##bits x) { return (int##bits##_t)x >> (bits - 1); } \
    /* It undoes itself. */ \
    INLINE word##bits ordered##bits(word##bits x) { return x ^ sign##bits(x) >> 1; } \
\
    INLINE void find_groups##bits(size_t size, const word##bits *base, uint8_t *restrict groups) { \
        for (size_t i = 0; i < size; i++) groups[i] = (word##bits)(base[i] << 1) >> (bits - 8); \
    } \
\
    INLINE void find_starts##bits(size_t count, const word##bits *base, uint32_t *starts) { \
        /* Neighbours are often of one group, and would wait for one counter. */ \
        uint32_t sizes[4][GROUPS] = {{0}}, total = 0; \
        uint8_t groups[TILE]; \
        for (size_t at = 0; at < count; at += TILE) { \
            size_t size = count - at < TILE ? count - at : TILE, i = 0; \
            find_groups##bits(size, base + at, groups); \
            for (; i + 4 <= size; i += 4) \
                for (int k = 0; k < 4; k++) sizes[k][groups[i + k]]++; \
            for (; i < size; i++) sizes[0][groups[i]]++; \
        } \
        for (int group = 0; group < GROUPS; group++) { \
            starts[group] = total; \
            for (int k = 0; k < 4; k++) total += sizes[k][group]; \
        } \
    } \
\
    static void subtract##bits(size_t count, const word##bits *chunk, const word##bits *base, \
                               word##bits *restrict grouped, uint32_t *restrict next) { \
        uint8_t groups[TILE]; \
        word##bits steps[TILE]; \
        find_starts##bits(count, base, next); \
        for (size_t at = 0; at < count; at += TILE) { \
            size_t size = count - at < TILE ? count - at : TILE; \
            find_groups##bits(size, base + at, groups); \
            for (size_t i = 0; i < size; i++) { \
                word##bits step = ordered##bits(chunk[at + i]) - ordered##bits(base[at + i]); \
                steps[i] = (word##bits)(step << 1) ^ sign##bits(step); \
            } \
            _Pragma("GCC unroll 4") \
            for (size_t i = 0; i < size; i++) grouped[next[groups[i]]++] = steps[i]; \
        } \
    } \
\
    static void add##bits(size_t count, const word##bits *grouped, word##bits *restrict chunk) { \
        uint32_t next[GROUPS]; \
        uint8_t groups[TILE]; \
        word##bits steps[TILE]; \
        find_starts##bits(count, chunk, next); \
        for (size_t at = 0; at < count; at += TILE) { \
            size_t size = count - at < TILE ? count - at : TILE; \
            find_groups##bits(size, chunk + at, groups); \
            _Pragma("GCC unroll 4") \
            for (size_t i = 0; i < size; i++) steps[i] = grouped[next[groups[i]]++]; \
            for (size_t i = 0; i < size; i++) { \
                word##bits step = steps[i] >> 1 ^ -(word##bits)(steps[i] & 1); \
                chunk[at + i] = ordered##bits(ordered##bits(chunk[at + i]) + step); \
            } \
        } \
    }

DIFFERENCES(8)
DIFFERENCES(16)
DIFFERENCES(32)
DIFFERENCES(64)

#define OF_WIDTH(width, name, ...) \
    (width == 1 ? name##8(__VA_ARGS__) : width == 2 ? name##16(__VA_ARGS__) \
     : width == 4 ? name##32(__VA_ARGS__) : name##64(__VA_ARGS__))

/* `ends` gets the place where each group ends. */
void subtract_base(size_t width, size_t count, const void *chunk, const void *base, void *grouped,
                   void *ends) {
    OF_WIDTH(width, subtract, count, chunk, base, grouped, ends);
}

/* `chunk` holds the base, and is changed in place. */
void add_to_base(size_t width, size_t count, const void *grouped, void *chunk) {
    OF_WIDTH(width, add, count, grouped, chunk);
}
