// Tests of demangling and of the parsing of /proc/kallsyms.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"
#include "unit.h"

static const char *plain(const char *name)
{
    static char text[256];
    return demangle(name, text, sizeof(text)) ? text : "(mangled)";
}

TEST(names_lose_their_parameters_and_hashes)
{
    assert_string_equal(plain("_ZN10JavaThread3runEv"), "JavaThread::run");
    assert_string_equal(plain("_ZNKSt6vectorIiSaIiEE4sizeEv.isra.0"), "std::vector<int, std::allocator<int> >::size");
    assert_string_equal(plain("_ZN4core3fmt5write17h0123456789abcdefE"), "core::fmt::write");
    assert_string_equal(plain("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123"), "core::fmt::write");
    assert_string_equal(plain("_RNvNtCs1234_7mycrate3foo3bar"), "mycrate::foo::bar");
    assert_string_equal(plain("_RNvCs1FG34_7mycrate12PDFGenerator"), "mycrate::PDFGenerator");
    assert_string_equal(plain("_RINvC1a1fFG_RL0_hEuE"), "a::f::<for<'a> fn(&'a u8)>");
    assert_string_equal(plain("main"), "(mangled)");
    assert_string_equal(plain("_Z"), "(mangled)");
}

// Builds a<a<a<..., S>, S>, S>, where each S is a back reference to the argument before it, so each level doubles the
// name.
static const char *doubling_name(const char *prefix)
{
    static char name[1024];
    const int levels = 60;
    char *end = name + sprintf(name, "_Z1fI%s", prefix);
    for (int i = 0; i < levels; i++)
        end += sprintf(end, "1aI");
    end += sprintf(end, "1b");
    for (int i = levels; i < 2 * levels; i++)
        end += sprintf(end, "S%d%c_E", i / 36, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i % 36]);
    sprintf(end, "Evv");
    return name;
}

TEST(hostile_names_come_to_an_end)
{
    assert_true(text_ends_with(plain(doubling_name("")), "..."));
    assert_string_equal(plain(doubling_name("Dp")), "(mangled)");
    assert_string_equal(plain("_RNvC1a1fINvC1a1gFGzzzzzzzzzz_EuE"), "(mangled)");
    assert_string_equal(plain("_ZN10JavaThread3runEv"), "JavaThread::run");
}

static struct kallsyms *kallsyms_of(const char *text, const char *modules)
{
    SCOPED_FD fd = memfd_create("kallsyms", 0);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return kallsyms__read(path, modules);
}

static const char *kernel_name(const struct kallsyms *symbols, uint64_t address)
{
    static char text[128];
    struct kernel_symbol symbol;
    if (!kallsyms__find(symbols, address, &symbol))
        return "";
    snprintf(text, sizeof(text), "%s:%s", symbol.module ? symbol.module : "", symbol.name);
    return text;
}

TEST(kernel_symbols_end_where_their_module_does)
{
    struct kallsyms *symbols = kallsyms_of("0000000000001000 A per_cpu_thing\n"
                                           "ffffffff81000000 T _stext\n"
                                           "ffffffff81000000 T startup\n"
                                           "ffffffff810000f0 T __pfx_schedule\n"
                                           "ffffffff81000100 T schedule\n"
                                           "ffffffff82000000 T _etext\n"
                                           "ffffffff83000000 D jiffies\n"
                                           "ffffffffc0002000 t xfs_write\t[xfs]\n"
                                           "ffffffffc0001000 t xfs_read\t[xfs]\n"
                                           "ffffffffc0100000 t bpf_trampoline_42\t[bpf]\n",
                                           "xfs_helper 4096 0 - Live 0xffffffffc0200000\n"
                                           "xfs 16384 1 - Live 0xffffffffc0001000 (E)\n");
    assert_string_equal(kernel_name(symbols, 0xffffffff81000000), ":startup");
    assert_string_equal(kernel_name(symbols, 0xffffffff81000110), ":schedule");
    assert_string_equal(kernel_name(symbols, 0xffffffff83000000), "");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0001fff), "xfs:xfs_read");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0004fff), "xfs:xfs_write");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0005000), "");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0100010), "bpf:bpf_trampoline_42");
    assert_string_equal(kernel_name(symbols, 0xffffffffc0180000), "");
    assert_true(kallsyms__is_core(symbols, 0xffffffff81000110));
    assert_false(kallsyms__is_core(symbols, 0xffffffffc0001000));
    kallsyms__free(symbols);

    assert_null(kallsyms_of("0000000000000000 T _stext\n0000000000000000 T schedule\n", ""));
}

TEST(the_kernels_code_has_an_end_even_where_none_is_listed)
{
    struct kallsyms *symbols = kallsyms_of("ffff800008010000 T _stext\n"
                                           "ffff800008b00000 T schedule\n"
                                           "ffff800009600000 T __init_begin\n"
                                           "ffff800009600000 T _sinittext\n",
                                           "");
    assert_true(kallsyms__is_core(symbols, 0xffff800008b00010));
    assert_false(kallsyms__is_core(symbols, 0xffff800009000000));
    kallsyms__free(symbols);
}

RUN_TESTS(cmocka_unit_test(the_kernels_code_has_an_end_even_where_none_is_listed),
          cmocka_unit_test(names_lose_their_parameters_and_hashes), cmocka_unit_test(hostile_names_come_to_an_end),
          cmocka_unit_test(kernel_symbols_end_where_their_module_does))
