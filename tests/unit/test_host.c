#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "host/procfs.h"
#include "host/program.h"
#include "host/target.h"

static void map(struct address_space *space, struct mapped_file *file, uint64_t start, uint64_t end, uint64_t since_ns)
{
    address_space__map(space, &(struct mapping){ start, end, .since_ns = since_ns, .file = file,
                                                 .kind = file ? MAPPING_FILE : MAPPING_ANONYMOUS });
}

TEST(an_address_has_the_mapping_of_the_time_asked_for)
{
    struct mapped_files *files = mapped_files__new();
    struct mapped_file *old = mapped_files__add(files, (struct file_identity){ .inode = 1 }, "/lib/old.so", -1);
    struct mapped_file *new = mapped_files__add(files, (struct file_identity){ .inode = 2 }, "/lib/new.so", -1);
    struct address_space *space = address_space__new();
    map(space, old, 0x1000, 0x9000, 10);
    map(space, new, 0x3000, 0x5000, 20);
    mapped_file__unref(old);
    mapped_file__unref(new);

    assert_null(address_space__find(space, 0x4000, 5));
    assert_string_equal(address_space__find(space, 0x4000, 15)->file->path, "/lib/old.so");
    assert_string_equal(address_space__find(space, 0x4000, 20)->file->path, "/lib/new.so");
    assert_int_equal(address_space__find(space, 0x6000, 20)->offset, 0x4000);
    assert_null(address_space__find(space, 0x9000, 20));
    assert_int_equal(address_space__replaced_ns(space), 20);

    struct address_space *child = address_space__copy(space);
    address_space__forget(space, 21);
    assert_null(address_space__find(space, 0x4000, 15));
    address_space__free(space);
    assert_string_equal(address_space__library(child, "new.so")->file->path, "/lib/new.so");
    address_space__free(child);
    mapped_files__free(files);
}

TEST(code_that_only_grows_replaces_nothing)
{
    struct address_space *space = address_space__new();
    map(space, NULL, 0x1000, 0x2000, 10);
    map(space, NULL, 0x1000, 0x3000, 20);
    assert_non_null(address_space__find(space, 0x1800, 15));
    assert_null(address_space__find(space, 0x2800, 15));
    assert_int_equal(address_space__replaced_ns(space), 0);
    address_space__free(space);
}

TEST(a_batch_of_reads_goes_on_past_one_that_fails)
{
    struct mapped_files *files = mapped_files__new();
    struct target *target = target__open(getpid(), files);
    uint64_t words[] = { 1, 2 }, copies[3] = { 0 };
    struct memory_range ranges[] = { { (uintptr_t)&words[0], &copies[0], 8, false },
                                     { 8, &copies[1], 8, true },
                                     { (uintptr_t)&words[1], &copies[2], 8, false } };
    const struct memory *memory = &target__view(target)->memory;
    memory->read(memory->context, ranges, 3);
    assert_true(ranges[0].ok && !ranges[1].ok && ranges[2].ok);
    assert_int_equal(copies[2], 2);

    target__end(target, clock_now_ns());
    assert_false(memory__read(memory, (uintptr_t)words, copies, 8));
    target__free(target);
    mapped_files__free(files);
}

TEST(a_path_that_leads_to_another_file_by_now_is_not_followed)
{
    char path[] = "/tmp/weft-test-XXXXXX";
    SCOPED_FD fd = mkstemp(path);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    struct mapped_files *files = mapped_files__new();
    struct target *target = target__open(getpid(), files);
    const struct address_space *space = target__view(target)->space;

    uint64_t now = clock_now_ns() + SECOND;
    target__map(target, (struct mapping){ 0x1000, 0x2000, .since_ns = now }, status.st_ino, path);
    assert_true(address_space__find(space, 0x1000, now)->file->fd >= 0);
    target__map(target, (struct mapping){ 0x3000, 0x4000, .since_ns = now - 3 * SECOND }, status.st_ino, path);
    assert_int_equal(address_space__find(space, 0x3000, now)->file->fd, -1);

    unlink(path);
    target__free(target);
    mapped_files__free(files);
}

TEST(a_mapped_file_is_shared_until_it_goes_unused_for_a_whole_trim)
{
    struct mapped_files *files = mapped_files__new();
    const struct file_identity idle = { .inode = 1 }, held = { .inode = 1, .changed_ns = 1 };
    int idle_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    mapped_file__unref(mapped_files__add(files, idle, "idle", idle_fd));
    struct mapped_file *file = mapped_files__add(files, held, "held", open("/dev/null", O_RDONLY | O_CLOEXEC));

    mapped_files__trim(files);
    assert_true(fcntl(idle_fd, F_GETFD) >= 0);
    mapped_files__trim(files);
    assert_int_equal(fcntl(idle_fd, F_GETFD), -1);
    assert_null(mapped_files__find(files, idle));
    assert_ptr_equal(mapped_files__find(files, held), file);

    mapped_file__unref(file);
    mapped_file__unref(file);
    mapped_files__free(files);
}

TEST(lines_of_maps)
{
    struct maps_line line;
    assert_true(procfs_parse_mapping("7f00-7f80 r-xp 00026000 fe:00 1234      /opt/my app/lib.so (deleted)", &line));
    assert_true(line.executable && line.start == 0x7f00 && line.end == 0x7f80 && line.offset == 0x26000);
    assert_int_equal(line.inode, 1234);
    assert_string_equal(line.path, "/opt/my app/lib.so (deleted)");
    assert_false(procfs_parse_mapping("7f00-7f80 r-", &line));
    assert_false(procfs_parse_mapping("", &line));
}

#define MAIN_OF(arguments) program_java_main(arguments, sizeof(arguments))

TEST(only_the_main_class_is_taken_from_a_command_line)
{
    assert_string_equal(MAIN_OF("java\0-cp\0a.jar\0-Dx=y\0com.shop.Main\0secret"), "com.shop.Main");
    assert_string_equal(MAIN_OF("java\0--add-opens\0a/b=c\0-jar\0/opt/shop.jar\0secret"), "shop.jar");
    assert_string_equal(MAIN_OF("java\0-p\0mods\0-m\0shop/com.shop.Main"), "com.shop.Main");
    assert_string_equal(MAIN_OF("java\0--module=shop/com.shop.Main\0secret"), "com.shop.Main");
    assert_null(MAIN_OF("java\0@arguments\0secret"));
    assert_null(MAIN_OF("java\0-version"));

    assert_true(program_is_called("com.shop.Main", "Main") && program_is_called("shop.jar", "shop"));
    assert_false(program_is_called("com.shop.Domain", "main") || program_is_called("shop.jar", "jar"));
}

RUN_TESTS(cmocka_unit_test(an_address_has_the_mapping_of_the_time_asked_for),
          cmocka_unit_test(code_that_only_grows_replaces_nothing),
          cmocka_unit_test(a_batch_of_reads_goes_on_past_one_that_fails),
          cmocka_unit_test(a_path_that_leads_to_another_file_by_now_is_not_followed),
          cmocka_unit_test(a_mapped_file_is_shared_until_it_goes_unused_for_a_whole_trim),
          cmocka_unit_test(lines_of_maps), cmocka_unit_test(only_the_main_class_is_taken_from_a_command_line))
