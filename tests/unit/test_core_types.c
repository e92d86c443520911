#include <bpf/btf.h>
#include <sys/mman.h>

#include "base/file.h"
#include "capture/core_types.h"
#include "unit.h"

static const struct btf_type *member_type(const struct btf *types, const struct btf_type *type, int index)
{
    return btf__type_by_id(types, btf_members(type)[index].type);
}

TEST(a_wanted_struct_keeps_its_layout_and_leaves_what_it_points_to)
{
    struct btf *kernel = btf__new_empty(), *wanted = btf__new_empty();
    int word = btf__add_int(kernel, "unsigned long", 8, 0);
    int pointer = btf__add_ptr(kernel, btf__add_struct(kernel, "other", 0));
    int array = btf__add_array(kernel, word, btf__add_const(kernel, btf__add_typedef(kernel, "u64", word)), 3);
    int inner = btf__add_union(kernel, NULL, 24);
    btf__add_field(kernel, "words", array, 0, 0);
    btf__add_struct(kernel, "task", 48);
    btf__add_field(kernel, "next", pointer, 0, 0);
    btf__add_field(kernel, NULL, inner, 128, 0);
    btf__add_field(kernel, "flag", word, 323, 1);
    btf__add_struct(wanted, "task", 0);
    btf__add_struct(wanted, "not_in_this_kernel", 0);

    SCOPED_FD file = memfd_create("types", 0);
    assert_int_equal(core_types_write(kernel, wanted, file), 0);
    struct btf *copy = btf__parse_raw(file_path_of(file).text);
    assert_non_null(copy);
    assert_true(btf__find_by_name(copy, "other") < 0);
    const struct btf_type *task = btf__type_by_id(copy, btf__find_by_name(copy, "task"));
    assert_int_equal(task->size, 48);
    assert_true(btf_is_ptr(member_type(copy, task, 0)));
    assert_int_equal(btf_member_bit_offset(task, 1), 128);
    assert_int_equal(btf__resolve_size(copy, btf_members(member_type(copy, task, 1))[0].type), 24);
    assert_int_equal(btf_member_bit_offset(task, 2), 323);
    assert_int_equal(btf_member_bitfield_size(task, 2), 1);
    assert_true(btf_is_int(member_type(copy, task, 2)));
    btf__free(copy);
    btf__free(wanted);
    btf__free(kernel);
}

RUN_TESTS(cmocka_unit_test(a_wanted_struct_keeps_its_layout_and_leaves_what_it_points_to))
