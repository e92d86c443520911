// Functions whose frames come and go in ways that only information about every instruction describes.

#define SEPARATE __attribute__((noinline))
#ifdef __aarch64__
#define MANY_REGISTERS "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28"
#else
#define MANY_REGISTERS "r12", "r13", "r14", "r15"
#endif

volatile unsigned long shape_sink;

struct wide {
    long words[4];
} shape_words;

SEPARATE static long leaf(long value)
{
    return value + shape_sink;
}

SEPARATE static long leaf_with_frame(long value)
{
    volatile long slots[6] = { value };
    return slots[value & 3];
}

SEPARATE static long reads(const volatile char *bytes)
{
    return leaf(*bytes) + 1;
}

static long (*volatile const pointers[])(long) = { leaf, leaf_with_frame };

SEPARATE static long ends_in_a_jump(long first, long second)
{
    return leaf_with_frame(leaf(first) * second + leaf(second) * first);
}

SEPARATE static long ends_in_a_jump_by_pointer(long first, long second)
{
    return pointers[first & 1](leaf(first) * second + leaf(second));
}

// Only one way makes a frame, and the others are laid out after it. LLVM 14 does so only if they touch no memory.
SEPARATE static long makes_frame_late(long value)
{
    if (__builtin_expect(value > 2, 1))
        return leaf(leaf(1)) + 1;
    for (value += 2; value > 1;)
        value = value & 1 ? value + 1 : value / 2;
    return value;
}

static inline __attribute__((always_inline)) long switches(long choice, long value)
{
    switch (choice) {
    case 0:
        return value + 7;
    case 1:
        return value * 3;
    case 2:
        return value / 9;
    case 3:
        return value >> 1;
    case 4:
        return value ^ 5;
    default:
        return value;
    }
}

SEPARATE static long switches_without_frame(long choice, long value)
{
    return __builtin_expect(choice > 5, 1) ? leaf(leaf(1)) + 1 : switches(choice, value);
}

SEPARATE static long switches_in_late_frame(long value)
{
    return __builtin_expect(value, 1) ? leaf(switches(leaf(value) & 7, shape_sink)) + 1 : 0;
}

SEPARATE static long switches_to_jumps(long value)
{
    long base = leaf(value);
    switch (value) {
    case 1:
        return base + leaf(7);
    case 2:
        return leaf_with_frame(8);
    case 3:
        return pointers[1](base);
    case 4:
        return base - shape_sink;
    case 5:
        return ends_in_a_jump(base, 2);
    default:
        return -1;
    }
}

SEPARATE static long interprets(const volatile char *program)
{
    static const void *const handlers[] = { &&end, &&add, &&call };
    long total = 0;
    goto *handlers[*program++ & 3];
add:
    total += shape_sink;
    goto *handlers[*program++ & 3];
call:
    total += leaf(total);
    goto *handlers[*program++ & 3];
end:
    return total;
}

SEPARATE static long has_large_frame(long value)
{
    volatile char bytes[7000];
    bytes[value] = 1;
    return reads(bytes + value) * leaf(value) + value;
}

SEPARATE static long has_varying_frame(long value)
{
    volatile char *bytes = __builtin_alloca(value + 1);
    *bytes = 1;
    return reads(bytes) + value;
}

SEPARATE static long has_aligned_frame(long value)
{
    _Alignas(64) volatile char bytes[64];
    bytes[value] = 1;
    return reads(bytes + value) + value;
}

// LLVM merges the copy of the argument with the instruction that makes the frame, after it has described the frame.
SEPARATE static long copies_first(const struct wide *from, long index)
{
    struct wide copy = *from;
    for (long i = 0; i < index; i++)
        shape_sink += copy.words[shape_sink & 3];
    return shape_sink;
}

// Alike enough for a compiler that saves space to move what they have in common into functions, from prologues and
// epilogues too.
#define TWINS(name, number)                                                                         \
    SEPARATE static long name##_leaf(long value)                                                    \
    {                                                                                               \
        shape_sink = ((value * shape_sink) ^ (shape_sink >> 3)) * shape_sink + (shape_sink & 0x55); \
        return shape_sink + (number);                                                               \
    }                                                                                               \
    SEPARATE static long name(long first, long second, long third)                                  \
    {                                                                                               \
        return (name##_leaf(first + (number)) * second + leaf(second) * third) ^ (first * third);   \
    }
#define SAVES_MANY(name, number)                 \
    SEPARATE static long name(long value)        \
    {                                            \
        volatile char bytes[520];                \
        bytes[0] = number;                       \
        __asm__ volatile("" ::: MANY_REGISTERS); \
        return reads(bytes) + value * (number);  \
    }
SAVES_MANY(four, 4)
SAVES_MANY(five, 5)
SAVES_MANY(six, 6)
TWINS(one, 1)
TWINS(two, 2)
TWINS(three, 3)

void runs_shapes(void);
void runs_shapes(void)
{
    for (volatile long i = 0; i < 7; i++) {
        shape_sink =
            switches_without_frame(i, i) + switches_in_late_frame(i) + makes_frame_late(i) + switches_to_jumps(i);
        if (i < 2)
            shape_sink = ends_in_a_jump(i, i) + ends_in_a_jump_by_pointer(i, i) + has_large_frame(i) +
                         has_varying_frame(i) + has_aligned_frame(i) + copies_first(&shape_words + (i >> 8), i) +
                         one(i, i, i) + two(i, i, i) + three(i, i, i) + four(i) + five(i) + six(i);
        shape_sink &= 7;
    }
    shape_sink = interprets("\1\2\1\2");
}

// For a program of this alone, without a C library's thousands of steps.
#if defined(__aarch64__) && !__STDC_HOSTED__
__asm__(".text\n.globl _start\n_start: .cfi_startproc\n.cfi_undefined x30\n"
        "bl runs_shapes\nmov x0, 0\nmov x8, 93\nsvc 0\n.cfi_endproc");
#endif
