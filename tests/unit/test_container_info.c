#include "unit.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/cgroup.h"
#include "host/container.h"
#include "host/container_info.h"
#include "scratch.h"

#define ID "334dfc8dcbd4bc18f574dcf0a50fd63878a0d115b00af4e2019725636d497af8"
#define OTHER_ID "c714cb6e7a9a008d3e849a722af59e3b5c9a32f37855d7a8d3c6ee05a2490ba5"
#define UID "0431948a-5ee8-40b5-a82a-d532e2d1836c"
#define SLICE "kubepods-burstable-pod0431948a_5ee8_40b5_a82a_d532e2d1836c.slice"
#define IN_POD "0::/kubepods/burstable/pod" UID "/" ID "\n"

static const char *root;
static struct cgroup_mounts *mounts;
static struct container_cache *containers;

static void end_node(void)
{
    container_cache__free(containers);
    cgroup_mounts__free(mounts);
}

// With cgroup2 mounted at cg, from `mounted` down, and v1's memory controller at `mem ory`.
static void mount_cgroups(const char *mounted)
{
    char *mountinfo = mem_format("22 1 8:1 / / rw - ext4 /dev/sda rw\n"
                                 "36 22 0:32 %s %s/cg rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n"
                                 "37 22 0:33 %s %s/mem\\040ory rw - cgroup cgroup rw,hugetlb,memory\n",
                                 mounted, root, mounted, root);
    end_node();
    mounts = cgroup_mounts__new(mountinfo, "4:hugetlb,memory:/\n0::/\n");
    containers = container_cache__new_at(root, mounts);
    free(mountinfo);
}

static void new_node(void)
{
    root = scratch_new();
    mount_cgroups("/");
}

static struct container_info place(const char *cgroups)
{
    struct container_info container_info;
    char *text = mem_string(cgroups);
    container_cache__find_in(containers, text, &container_info);
    free(text);
    return container_info;
}

static void assert_named(const char *cgroups, const char *expected)
{
    struct container_info container_info = place(cgroups);
    char names[600];
    snprintf(names, sizeof(names), "%s/%s/%s", container_info.pod_namespace, container_info.pod,
             container_info.container);
    assert_string_equal(names, expected);
}

static void link_container_log(void)
{
    assert_int_equal(symlink("/var/log/pods/shop_cart_" UID "/side-car/0.log",
                             scratch_path("var/log/containers/cart_shop_side-car-" ID ".log")),
                     0);
}

TEST(ids_come_from_every_runtime_and_driver)
{
    static const struct {
        const char *cgroups, *container_id, *pod_uid;
    } cases[] = {
        { IN_POD, ID, UID },
        { "0::/kubepods/pod" UID "/" ID, ID, UID },
        { "0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/cri-containerd-" ID ".scope", ID, UID },
        { "0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/crio-" ID ".scope/container", ID, UID },
        { "0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/crio-conmon-" ID ".scope", "", UID },
        { "0::/kubepods/burstable/pod" UID "/crio-" ID, ID, UID },
        { "0::/kubepods.slice/kubepods-burstable.slice/" SLICE "/docker-" ID ".scope", ID, UID },
        { "3:cpu,cpuacct:/system.slice/containerd.service/" SLICE ":cri-containerd:" ID, ID, UID },
        { "9:rdma:/\n4:memory:/kubepods/besteffort/pod" UID "/" ID "\n0::/system.slice/containerd.service", ID, UID },
        { "0::/kubepods/pod0123456789abcdef0123456789abcdef/" ID, ID, "0123456789abcdef0123456789abcdef" },
        { "0::/../../../burstable/pod" UID "/" ID, ID, UID },
        { "1:rdma:/docker/" OTHER_ID "\n0::/docker/" OTHER_ID "/kubelet/kubepods/pod" UID "/" ID, ID, UID },
        { "0::/system.slice/docker-" ID ".scope", ID, "" },
        { "5:memory:/docker/" ID, ID, "" },
        { "0::/machine.slice/libpod-" ID ".scope/container", ID, "" },
        { "0::/machine.slice/libpod-conmon-" ID ".scope", "", "" },
        { "0::/user.slice/user-1000.slice/session-3.scope", "", "" },
        { "0::/docker/" ID "0", "", "" },
        { "\n:\n::\n0::\nnonsense", "", "" },
    };
    new_node();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct container_info container_info = place(cases[i].cgroups);
        assert_string_equal(container_info.container_id, cases[i].container_id);
        assert_string_equal(container_info.pod_uid, cases[i].pod_uid);
    }
}

TEST(a_name_that_the_kubelet_writes_late_is_found_by_a_refresh)
{
    new_node();
    scratch_path("var/log/pods/shop_cart_" UID "/");
    assert_named(IN_POD, "shop/cart/334dfc8dcbd4");
    assert_false(container_cache__refresh(containers));
    link_container_log();
    assert_true(container_cache__refresh(containers));
    assert_named(IN_POD, "shop/cart/side-car");
    assert_false(container_cache__refresh(containers));
}

// Links a log as the kubelet does, for a pod whose name leaves room for that many digits of the id.
static void link_with_digits(int digits, const char *container, const char *id)
{
    int length = NAME_MAX - (int)strlen("_shop_-.log") - (int)strlen(container) - digits;
    char *target = mem_format("/var/log/pods/shop_%0*d_" UID "/%s/0.log", length, 0, container);
    assert_int_equal(
        symlink(target, scratch_path("var/log/containers/%0*d_shop_%s-%.*s.log", length, 0, container, digits, id)), 0);
    free(target);
}

TEST(a_link_that_the_kubelet_has_cut_names_its_container_unless_it_could_be_anothers)
{
    for (int digits = 0; digits <= 64; digits++) {
        new_node();
        link_with_digits(digits, "proxy", OTHER_ID);
        link_with_digits(digits, "app-1", ID);
        assert_string_equal(place(IN_POD).container, digits >= 10 ? "app-1" : "334dfc8dcbd4");
    }
    new_node();
    assert_int_equal(symlink("/a/b_c_d/e/0.log", scratch_path("var/log/containers/c_b_e-334dfc8dcbd4.log")), 0);
    assert_string_equal(place(IN_POD).container, "334dfc8dcbd4");
}

TEST(the_mount_of_the_termination_message_names_a_container)
{
    struct container_info container_info = { .container_id = ID, .pod_uid = UID, .pod_namespace = "shop" };
    memset(container_info.pod, 'p', 171);
    assert_false(container_may_lack_link(&container_info));
    memset(container_info.pod, 'p', 172);
    assert_true(container_may_lack_link(&container_info));
    assert_false(
        container_name_from_mounts("7 6 8:1 /pods/1/containers/app/0a /dev/termination-log rw", &container_info));
    assert_false(container_name_from_mounts("7 6 8:1 /pods/" UID "/containers/\033/0a /x rw", &container_info));
    assert_true(container_name_from_mounts("5 6 8:1 /var/lib/kubelet/pods/" UID "/etc-hosts /etc/hosts rw\n"
                                           "7 6 8:1 /var/lib/kubelet/pods/" UID "/containers/app-1/0a1b2c3d /end rw\n",
                                           &container_info));
    assert_string_equal(container_info.container, "app-1");
}

TEST(each_runtime_names_its_containers)
{
    static const struct {
        const char *file, *contents, *names;
    } cases[] = {
        { "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
          "{\"hard\": 18446744073709551615, \"annotations\": {\"io.kubernetes.cri.container-name\": \"app\","
          "\"io.kubernetes.cri.sandbox-name\": \"cart\", \"io.kubernetes.cri.sandbox-namespace\": \"shop\"}}",
          "shop/cart/app" },
        { "run/containers/storage/overlay-containers/" ID "/userdata/config.json",
          "{\"annotations\": {\"io.kubernetes.container.name\": \"app\", \"io.kubernetes.pod.name\": \"cart\","
          "\"io.kubernetes.pod.namespace\": \"shop\"}}",
          "shop/cart/app" },
        { "var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": \"/db\", \"Config\": {\"Labels\": null}}",
          "//db" },
        { "var/lib/containers/storage/overlay-containers/containers.json",
          "[{\"id\": \"" OTHER_ID "\", \"names\": [\"web\"]}, {\"id\": \"" ID "\", \"names\": [\"db\"]}]", "//db" },
        { "var/lib/containers/storage/vfs-containers/containers.json", "[{\"id\": \"" ID "\", \"names\": [\"db\"]}]",
          "//db" },
        { "var/lib/docker/containers/" ID "/config.v2.json", "{\"Name\": \"/d", "//334dfc8dcbd4" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        new_node();
        scratch_write(cases[i].file, cases[i].contents);
        assert_named("0::/x/" ID, cases[i].names);
    }
}

TEST(a_cgroup_namespace_is_seen_through)
{
    new_node();
    char own_pid[16];
    snprintf(own_pid, sizeof(own_pid), "1\n%d\n", getpid());
    scratch_write("cg/kubepods/pod" UID "/" OTHER_ID "/cgroup.procs", own_pid);
    scratch_write("cg/kubepods/pod" UID "/" ID "/cgroup.procs", "2\n");
    mount_cgroups("/../../..");

    assert_string_equal(place("0::/").container_id, OTHER_ID);
    assert_string_equal(place("0::/../" ID).pod_uid, UID);
    char dir[PATH_MAX];
    assert_true(cgroup_mounts__dir(mounts, &(struct membership){ "", "/../../../init.scope" }, dir));
    assert_string_equal(dir, scratch_path("cg/init.scope"));

    // With only the namespace's own part mounted, the kubelet's link still says which pod it is.
    mount_cgroups("/");
    link_container_log();
    assert_named("0::/../" ID, "shop/cart/side-car");
    assert_false(cgroup_mounts__dir(mounts, &(struct membership){ "", "/../" ID }, dir));
}

static void assert_memory(const char *cgroups, uint64_t expected_used, uint64_t expected_limit)
{
    char *text = mem_string(cgroups);
    struct cgroup_memory *memory = cgroup_memory__find(mounts, text);
    uint64_t used, limit;
    cgroup_memory__read(memory, &used, &limit);
    assert_int_equal(used, expected_used);
    assert_int_equal(limit, expected_limit);
    cgroup_memory__free(memory);
    free(text);
}

TEST(memory_is_that_of_the_cgroup_whose_limit_binds)
{
    new_node();
    scratch_write("cg/pod/memory.max", "1000\n");
    scratch_write("cg/pod/memory.current", "900\n");
    scratch_write("cg/pod/free/memory.max", "max\n");
    scratch_write("cg/pod/free/memory.current", "400\n");
    scratch_write("cg/pod/tight/memory.max", "600\n");
    scratch_write("cg/pod/tight/memory.current", "500\n");
    assert_memory("0::/pod/free", 900, 1000);
    assert_memory("0::/pod/tight/without-accounts", 500, 600);
    assert_memory("0::/", 0, 0);

    scratch_write("mem ory/job/memory.limit_in_bytes", "9223372036854771712\n");
    scratch_write("mem ory/job/memory.usage_in_bytes", "70\n");
    assert_memory("4:hugetlb,memory:/job\n0::/pod/free", 70, 0);
    mount_cgroups("/docker");
    assert_memory("4:hugetlb,memory:/docker/job", 70, 0);
    assert_memory("4:hugetlb,memory:/dockerjob", 0, 0);
}

RUN_TESTS(cmocka_unit_test(ids_come_from_every_runtime_and_driver),
          cmocka_unit_test(a_name_that_the_kubelet_writes_late_is_found_by_a_refresh),
          cmocka_unit_test(a_link_that_the_kubelet_has_cut_names_its_container_unless_it_could_be_anothers),
          cmocka_unit_test(the_mount_of_the_termination_message_names_a_container),
          cmocka_unit_test(each_runtime_names_its_containers), cmocka_unit_test(a_cgroup_namespace_is_seen_through),
          cmocka_unit_test(memory_is_that_of_the_cgroup_whose_limit_binds))
