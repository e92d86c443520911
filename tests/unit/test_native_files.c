// Tests of symbolization from ELF files, debug files and perf maps, both well-formed and hostile. Expected addresses
// come from binutils.
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "elf/elf_file.h"
#include "native_kit.h"
#include "symbols/probe_point.h"
#include "unit.h"

#define SPECIMEN BUILD_DIR "/unit/native/specimen-"
#define LOADED_AT 0x7f0000000000
#define GENERATED_AT 0x10000
#define INNER_PID 7

// A target whose root is an empty directory, with one library and some anonymous memory.
struct fixture {
    struct native_kit kit;
    char root[32];
    struct target_view target;
    struct mapping library, generated;
};

// Runs shell commands in the target's root. $S is the path prefix of the specimen libraries.
static void shell(const struct fixture *fixture, const char *commands)
{
    char *line = mem_format("S=$(realpath " SPECIMEN ") && cd %s && %s", fixture->root, commands);
    assert_int_equal(system(line), 0);
    free(line);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = mem_new(struct fixture);
    *fixture = (struct fixture){ .kit = native_kit__new(), .root = "/tmp/weft-root-XXXXXX" };
    assert_non_null(mkdtemp(fixture->root));
    shell(fixture, "mkdir lib tmp");
    fixture->target =
        (struct target_view){ .pid = getpid(), .inner_pid = INNER_PID, .root = open(fixture->root, O_PATH) };
    fixture->generated = (struct mapping){ .start = GENERATED_AT, .end = 2 * GENERATED_AT, .kind = MAPPING_ANONYMOUS };
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    mapped_file__unref(fixture->library.file);
    native_kit__free(&fixture->kit);
    shell(fixture, "rm -r \"$PWD\"");
    file_close(&fixture->target.root);
    free(fixture);
    return 0;
}

static void map_library(struct fixture *fixture)
{
    static struct file_identity identity;
    identity.inode++;
    mapped_file__unref(fixture->library.file);
    int fd = openat(fixture->target.root, "lib/a.so", O_RDONLY);
    assert_true(fd >= 0);
    fixture->library = (struct mapping){ .start = LOADED_AT,
                                         .end = LOADED_AT + MIB,
                                         .since_ns = clock_now_ns(),
                                         .until_ns = MAPPING_FOREVER,
                                         .kind = MAPPING_FILE,
                                         .file = mapped_files__add(fixture->kit.files, identity, "/lib/a.so", fd) };
}

static uint64_t number_from(const char *command)
{
    char line[64] = "";
    FILE *output = popen(command, "r");
    if (!output || !fgets(line, sizeof(line), output))
        abort();
    pclose(output);
    return strtoull(line, NULL, 16);
}

static uint64_t address_of(const char *symbol)
{
    char command[256];
    snprintf(command, sizeof(command), "nm " SPECIMEN "0xaa11.so | grep ' %s$'", symbol);
    return number_from(command);
}

static struct native_pc lookup_in(struct fixture *fixture, const char *symbol, int offset)
{
    return native_kit__lookup_pc(&fixture->kit, &fixture->target, &fixture->library,
                                 LOADED_AT + address_of(symbol) + offset);
}

static const char *name_in(struct fixture *fixture, const char *symbol, int offset)
{
    return native_pc__name(lookup_in(fixture, symbol, offset));
}

static bool is_unnamed(const char *name)
{
    return text_starts_with(name, "a.so+0x");
}

// Reloads the library, and returns whether its local function got a name. The log is left in the file "log".
static bool finds_debug_file(struct fixture *fixture)
{
    SCOPED_FD real = dup(STDERR_FILENO);
    SCOPED_FD log = openat(fixture->target.root, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (real < 0 || log < 0)
        abort();
    map_library(fixture);
    dup2(log, STDERR_FILENO);
    bool named = strcmp(name_in(fixture, "hidden_work", 1), "hidden_work") == 0;
    name_in(fixture, "outer", 0);
    dup2(real, STDERR_FILENO);
    return named;
}

TEST(a_symbol_names_only_what_it_covers)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.so lib/a.so");
    map_library(fixture);
    assert_string_equal(name_in(fixture, "exported_work", 1), "exported_work");
    assert_string_equal(name_in(fixture, "inner", 0), "inner");
    assert_string_equal(name_in(fixture, "label", 0), "outer");
    assert_string_equal(name_in(fixture, "outer", 3), "outer");
    assert_true(is_unnamed(name_in(fixture, "outer", 4)));
    assert_string_equal(name_in(fixture, "sizeless", 2), "sizeless");
    assert_string_equal(name_in(fixture, "_ZN5shape4drawEv", 0), "shape::draw");
    assert_int_equal(lookup_in(fixture, "_ZN5shape4drawEv", 0).frame->kind, FRAME_CPP);

    uint64_t address;
    assert_int_equal(library_cache__export(fixture->kit.libraries, &fixture->target, &fixture->library,
                                           "exported_variable", &address),
                     LOOKUP_FOUND);
    assert_int_equal(address, LOADED_AT + address_of("exported_variable"));
    assert_int_equal(
        library_cache__export(fixture->kit.libraries, &fixture->target, &fixture->library, "hidden_work", &address),
        LOOKUP_ABSENT);
}

TEST(exports_do_not_wait_for_the_loaders)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so");
    map_library(fixture);
    uint64_t address;
    assert_int_equal(
        library_cache__export(fixture->kit.libraries, &fixture->target, &fixture->library, "outer", &address),
        LOOKUP_FOUND);
    assert_int_equal(address, LOADED_AT + address_of("outer"));
}

TEST(a_stripped_function_is_one_frame)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so");
    map_library(fixture);
    char expected[32];
    snprintf(expected, sizeof(expected), "a.so+%#lx", address_of("hidden_work"));
    assert_string_equal(name_in(fixture, "hidden_work", 0), expected);
    assert_string_equal(name_in(fixture, "hidden_work", 9), expected);
    assert_string_equal(name_in(fixture, "exported_work", 1), "exported_work");
}

TEST(debug_files_are_found_by_build_id_and_by_link)
{
    static const char *const places[] = {
        "usr/lib/debug/.build-id/aa/11.debug",
        "lib/specimen-0xaa11.debug",
        "lib/.debug/specimen-0xaa11.debug",
        "usr/lib/debug/lib/specimen-0xaa11.debug",
    };
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so");
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        setenv("PLACE", places[i], true);
        assert_false(finds_debug_file(fixture));
        shell(fixture, "install -D ${S}0xaa11.debug $PLACE");
        assert_true(finds_debug_file(fixture));
        shell(fixture, "rm $PLACE && test ! -s log");
    }
}

TEST(a_debug_file_that_is_overwritten_gives_no_wrong_name)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so && cp ${S}0xaa11.debug lib/specimen-0xaa11.debug");
    assert_true(finds_debug_file(fixture));
    shell(fixture, "yes | head -c 1M >lib/specimen-0xaa11.debug");
    assert_true(is_unnamed(name_in(fixture, "hidden_work", 1)));
}

TEST(a_debug_file_may_be_packed_into_the_program)
{
    struct fixture *fixture = *state;
    shell(fixture,
          "xz <${S}0xaa11.debug >packed && objcopy --add-section .gnu_debugdata=packed ${S}0xaa11.stripped lib/a.so");
    assert_true(finds_debug_file(fixture));
    shell(fixture, "head -c 40M /dev/zero | xz -0 >packed && objcopy --update-section .gnu_debugdata=packed lib/a.so");
    assert_false(finds_debug_file(fixture));
}

TEST(a_debug_file_of_another_build_is_ignored_with_one_warning)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so && cp ${S}0xbb22.debug lib/specimen-0xaa11.debug && "
                   "install -D ${S}0xbb22.debug usr/lib/debug/.build-id/aa/11.debug");
    assert_false(finds_debug_file(fixture));
    shell(fixture, "test $(wc -l <log) = 1 && grep -q 'debug does not match /lib/a.so' log");
}

TEST(without_a_build_id_the_checksum_decides)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}none.stripped lib/a.so && cp ${S}none.debug lib/");
    assert_true(finds_debug_file(fixture));
    shell(fixture, "echo >>lib/specimen-none.debug");
    assert_false(finds_debug_file(fixture));
    shell(fixture, "grep -q 'does not match' log");
}

TEST(a_debug_link_leads_neither_out_of_the_root_nor_into_a_fifo)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so && ln -s ${S}0xaa11.debug lib/ && mkdir lib/.debug && "
                   "mkfifo lib/.debug/specimen-0xaa11.debug && mkdir -p usr/lib/debug/lib && "
                   "ln -s ../../../../../..${S}0xaa11.debug usr/lib/debug/lib/");
    assert_false(finds_debug_file(fixture));
}

static enum step_result step_in(struct fixture *fixture, const char *symbol, struct cursor *cursor)
{
    static const uint64_t words[] = { 0x1111, 0x2222 };
    struct stack_bytes stack = { .address = 0x8000, .bytes = (const uint8_t *)words, .size = sizeof(words) };
    *cursor = (struct cursor){ .interrupted = true };
    cursor->registers[REGISTER_SP] = stack.address;
    cursor->registers[REGISTER_RDI] = 0x3333;
    cursor->known |= 1ULL << REGISTER_SP | 1ULL << REGISTER_RDI;
    const struct rule *rule = lookup_in(fixture, symbol, 0).rule;
    return rule ? rule__step(rule, cursor, &stack) : STEP_BAD_RULE;
}

TEST(expressions_are_followed_but_not_for_ever)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.so lib/a.so");
    map_library(fixture);
    struct cursor cursor;
    assert_int_equal(step_in(fixture, "computes_its_frame", &cursor), STEP_CALLER);
    assert_int_equal(cursor.registers[REGISTER_PC], 0x1111);
    assert_int_equal(cursor.registers[REGISTER_SP], 0x8008);
    assert_int_equal(step_in(fixture, "returns_through_a_register", &cursor), STEP_CALLER);
    assert_int_equal(cursor.registers[REGISTER_PC], 0x3333);
    assert_false(cursor__knows(&cursor, REGISTER_RDI));
    assert_int_equal(step_in(fixture, "loops_for_ever", &cursor), STEP_BAD_RULE);
    assert_null(lookup_in(fixture, "names_a_huge_register", 0).rule);
}

TEST(a_file_may_be_deleted_rewritten_or_truncated)
{
    struct fixture *fixture = *state;
    shell(fixture, "cp ${S}0xaa11.stripped lib/a.so && ln lib/a.so same");
    map_library(fixture);
    shell(fixture, "rm lib/a.so");
    struct native_pc before = lookup_in(fixture, "exported_work", 0);
    assert_string_equal(native_pc__name(before), "exported_work");
    shell(fixture, "sleep 0.05 && cp ${S}0xbb22.so same"); // a file's times are coarse
    fixture->library.until_ns = clock_now_ns();
    assert_true(is_unnamed(name_in(fixture, "exported_work", 0)));
    fixture->library.since_ns = fixture->library.until_ns;
    fixture->library.until_ns = MAPPING_FOREVER;
    assert_string_equal(name_in(fixture, "hidden_work", 0), "hidden_work");
    shell(fixture, "truncate -s 100 same");
    assert_true(is_unnamed(name_in(fixture, "exported_work", 0)));
    assert_int_equal(rule__step(before.rule, &(struct cursor){ 0 }, &(struct stack_bytes){ 0 }), STEP_NO_REGISTER);
}

// Each section in turn claims a terabyte, and the file has that size. AddressSanitizer would refuse to allocate it.
TEST(a_huge_file_is_not_read_whole)
{
    struct fixture *fixture = *state;
    Elf64_Ehdr header = { .e_shnum = 1 };
    for (size_t i = 0; i < header.e_shnum; i++) {
        shell(fixture, "rm -f lib/a.so && cp ${S}0xaa11.so lib/a.so && truncate -s 1T lib/a.so");
        SCOPED_FD fd = openat(fixture->target.root, "lib/a.so", O_RDWR);
        assert_int_equal(file_read_exactly(fd, &header, sizeof(header), 0), 0);
        uint64_t size = 1000 * GIB;
        off_t place = (off_t)(header.e_shoff + i * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_size));
        assert_int_equal(pwrite(fd, &size, sizeof(size), place), sizeof(size));
        map_library(fixture);
        assert_non_null(lookup_in(fixture, "exported_work", 0).rule);
    }
}

// Retries, because the perf map is reread only after an interval.
static void expect_generated(struct fixture *fixture, uint64_t offset, const char *expected)
{
    const char *name = "";
    for (int tries = 0; tries < 3000; tries++) {
        name = native_pc__name(
            native_kit__lookup_pc(&fixture->kit, &fixture->target, &fixture->generated, GENERATED_AT + offset));
        if (strcmp(name, expected) == 0)
            return;
        usleep(10000);
        workers__drain(fixture->kit.loaders);
    }
    assert_string_equal(name, expected);
}

TEST(a_perf_map_is_followed_as_it_grows)
{
    struct fixture *fixture = *state;
    shell(fixture,
          "printf '10000 20 JS:*first app.js:1\\nnonsense\\n0x10040 0x10 crlf\\r\\n10080 10 half' >tmp/perf-7.map");
    expect_generated(fixture, 0x1f, "JS:*first app.js:1");
    expect_generated(fixture, 0x20, "");
    expect_generated(fixture, 0x40, "crlf");
    expect_generated(fixture, 0x80, "");
    shell(fixture, "printf ' written\\n10010 8 second\\n' >>tmp/perf-7.map");
    expect_generated(fixture, 0x80, "half written");
    expect_generated(fixture, 0x10, "second");
    expect_generated(fixture, 0, "");
    shell(fixture, "echo '10000 1000 replaced' >tmp/new && mv tmp/new tmp/perf-7.map");
    expect_generated(fixture, 0x40, "replaced");
    shell(fixture, "echo '10000 1000 rewritten in place, and longer' >tmp/perf-7.map");
    expect_generated(fixture, 0x40, "rewritten in place, and longer");
    shell(fixture, "truncate -s 1T tmp/perf-7.map && printf '\\n10040 8 newest\\n' >>tmp/perf-7.map");
    expect_generated(fixture, 0x40, "newest");
}

TEST(a_planted_or_stale_perf_map_is_not_read)
{
    static const char *const plants[] = {
        "mkfifo tmp/perf-7.map",
        "echo '10000 20 secret' >secret && ln -s /secret tmp/perf-7.map",
        "echo '10000 20 stale' >tmp/perf-7.map && touch -d yesterday tmp/perf-7.map",
        "truncate -s 1T tmp/perf-7.map",
    };
    struct fixture *fixture = *state;
    for (size_t i = 0; i < COUNT_OF(plants); i++) {
        shell(fixture, plants[i]);
        assert_null(native_kit__lookup_pc(&fixture->kit, &fixture->target, &fixture->generated, GENERATED_AT).frame);
        library_cache__forget(fixture->kit.libraries, &fixture->target);
        shell(fixture, "rm tmp/perf-7.map");
    }
}

static int probe(const char *path, const char *function, uint64_t *offset, struct error *error)
{
    SCOPED_FD fd = open(path, O_RDONLY);
    return probe_point_find(fd, path, -1, function, offset, error);
}

TEST(probe_points_are_found_by_any_name)
{
    const char *specimen = SPECIMEN "0xaa11.so", *libc = "/lib/x86_64-linux-gnu/libc.so.6";
    struct error error;
    uint64_t offset;
    assert_int_equal(probe(specimen, "hidden_work", &offset, &error), 0);
    assert_int_equal(offset, address_of("hidden_work"));
    assert_int_equal(probe(specimen, "shape::draw", &offset, &error), 0);
    assert_int_equal(offset, address_of("_ZN5shape4drawEv"));
    assert_int_equal(probe(specimen, "_ZN5shape4areaEd", &offset, &error), 0);
    assert_int_equal(probe(libc, "realpath", &offset, &error), 0);
    assert_int_equal(offset, number_from("nm -D /lib/x86_64-linux-gnu/libc.so.6 | grep ' realpath@@'"));
    assert_int_equal(probe(BUILD_DIR "/unit/native/steps-fixed", "main", &offset, &error), 0);
    assert_int_equal(offset, number_from("objdump -dF " BUILD_DIR
                                         "/unit/native/steps-fixed | sed -n 's/^0.*<main> (File Offset: //p'"));

    assert_int_equal(probe(specimen, "shape::area", &offset, &error), -ENOTUNIQ);
    assert_non_null(strstr(error.text, "_ZN5shape4areaEi"));
    assert_int_equal(probe(specimen, "chosen_at_load", &offset, &error), -ENOTSUP);
    assert_int_equal(probe(specimen, "exported_variable", &offset, &error), -ENOENT);
    assert_int_equal(probe("Makefile", "main", &offset, &error), -ENOEXEC);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(WITH_FIXTURE(a_symbol_names_only_what_it_covers), WITH_FIXTURE(exports_do_not_wait_for_the_loaders),
          WITH_FIXTURE(a_stripped_function_is_one_frame), WITH_FIXTURE(debug_files_are_found_by_build_id_and_by_link),
          WITH_FIXTURE(a_debug_file_of_another_build_is_ignored_with_one_warning),
          WITH_FIXTURE(a_debug_file_that_is_overwritten_gives_no_wrong_name),
          WITH_FIXTURE(a_debug_file_may_be_packed_into_the_program),
          WITH_FIXTURE(without_a_build_id_the_checksum_decides),
          WITH_FIXTURE(a_debug_link_leads_neither_out_of_the_root_nor_into_a_fifo),
          WITH_FIXTURE(expressions_are_followed_but_not_for_ever),
          WITH_FIXTURE(a_file_may_be_deleted_rewritten_or_truncated), WITH_FIXTURE(a_huge_file_is_not_read_whole),
          WITH_FIXTURE(a_perf_map_is_followed_as_it_grows), WITH_FIXTURE(a_planted_or_stale_perf_map_is_not_read),
          cmocka_unit_test(probe_points_are_found_by_any_name))
