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

/* Elements are moved a tile at a time, and the arithmetic has loops of its own that vectorize.
 * Neighbours are often of one group, and would wait for one counter. So the chunk is cut into lanes
 * that advance together, each with its own counters. What is left over follows the last lane.
 */
enum { GROUPS = 256, TILE = 512, LANES = 4, LAST = LANES - 1 };
typedef uint32_t Places[LANES][GROUPS];

#define EACH_TILE(count) \
    for (size_t lane = count / LANES, at = 0, size; \
         (size = lane - at < TILE ? lane - at : TILE); at += size)
#define EACH_IN_TILE for (int k = 0; k < LANES; k++) for (size_t i = 0; i < size; i++)
#define EACH_IN_TURN for (size_t i = 0; i < size; i++) for (int k = 0; k < LANES; k++)
#define EACH_LEFT_OVER(count) for (size_t i = count - count % LANES; i < count; i++)
#define HERE (k * lane + at + i)

#define DIFFERENCES(bits) \
    typedef uint##bits##_t word##bits __attribute__((aligned(1), may_alias)); \
    INLINE word##bits sign##bits(word##bits x) { return (int##bits##_t)x >> (bits - 1); } \
    /* It undoes itself. */ \
    INLINE word##bits ordered##bits(word##bits x) { return x ^ sign##bits(x) >> 1; } \
    INLINE uint8_t group##bits(word##bits x) { return (word##bits)(x << 1) >> (bits - 8); } \
\
    INLINE word##bits distance##bits(word##bits old, word##bits new) { \
        word##bits step = ordered##bits(new) - ordered##bits(old); \
        return (word##bits)(step << 1) ^ sign##bits(step); \
    } \
\
    INLINE word##bits moved##bits(word##bits old, word##bits distance) { \
        word##bits step = distance >> 1 ^ -(word##bits)(distance & 1); \
        return ordered##bits(ordered##bits(old) + step); \
    } \
\
    INLINE void find_starts##bits(size_t count, const word##bits *base, Places next) { \
        uint8_t groups[LANES][TILE]; \
        memset(next, 0, sizeof(Places)); \
        EACH_TILE(count) { \
            EACH_IN_TILE groups[k][i] = group##bits(base[HERE]); \
            EACH_IN_TURN next[k][groups[k][i]]++; \
        } \
        EACH_LEFT_OVER(count) next[LAST][group##bits(base[i])]++; \
        for (uint32_t group = 0, total = 0; group < GROUPS; group++) \
            for (int k = 0; k < LANES; k++) { \
                uint32_t size = next[k][group]; \
                next[k][group] = total; \
                total += size; \
            } \
    } \
\
    static void subtract##bits(size_t count, const word##bits *chunk, const word##bits *base, \
                               word##bits *restrict grouped, uint32_t *ends) { \
        Places next; \
        uint8_t groups[LANES][TILE]; \
        word##bits steps[LANES][TILE]; \
        find_starts##bits(count, base, next); \
        EACH_TILE(count) { \
            EACH_IN_TILE groups[k][i] = group##bits(base[HERE]); \
            EACH_IN_TILE steps[k][i] = distance##bits(base[HERE], chunk[HERE]); \
            EACH_IN_TURN grouped[next[k][groups[k][i]]++] = steps[k][i]; \
        } \
        EACH_LEFT_OVER(count) \
            grouped[next[LAST][group##bits(base[i])]++] = distance##bits(base[i], chunk[i]); \
        memcpy(ends, next[LAST], sizeof next[LAST]); \
    } \
\
    static void add##bits(size_t count, const word##bits *grouped, word##bits *restrict chunk) { \
        Places next; \
        uint8_t groups[LANES][TILE]; \
        word##bits steps[LANES][TILE]; \
        find_starts##bits(count, chunk, next); \
        EACH_TILE(count) { \
            EACH_IN_TILE groups[k][i] = group##bits(chunk[HERE]); \
            EACH_IN_TURN steps[k][i] = grouped[next[k][groups[k][i]]++]; \
            EACH_IN_TILE chunk[HERE] = moved##bits(chunk[HERE], steps[k][i]); \
        } \
        EACH_LEFT_OVER(count) \
            chunk[i] = moved##bits(chunk[i], grouped[next[LAST][group##bits(chunk[i])]++]); \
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
