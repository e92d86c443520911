#include "unit.h"

#include <string.h>

#include "base/clock.h"
#include "k8s/pods.h"

#define UID "0431948a-5ee8-40b5-a82a-d532e2d1836c"

static struct label_selector *selector_of(const char *text)
{
    struct label_selector *selector = NULL;
    label_selector__new(text, &selector, &(struct error){ 0 });
    return selector;
}

TEST(label_selectors_mean_what_they_do_to_kubectl)
{
    static const struct {
        const char *text;
        bool matches;
    } cases[] = {
        { "app=cart", true },
        { " app == cart ", true },
        { "app=car", false },
        { "app!=cart", false },
        { "tier!=db", true },
        { "app", true },
        { "!app", false },
        { "!tier", true },
        { "app.kubernetes.io/part-of in (shop, search)", true },
        { "app notin (cart,till)", false },
        { "tier notin (db)", true },
        { "tier in (db)", false },
        { "app=cart,tier", false },
        { "app=cart,empty=,!tier", true },
    };
    json_t *labels = json_pack("{ssssss}", "app", "cart", "app.kubernetes.io/part-of", "shop", "empty", "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct label_selector *selector = selector_of(cases[i].text);
        assert_non_null(selector);
        assert_int_equal(label_selector__matches(selector, labels), cases[i].matches);
        label_selector__free(selector);
    }
    json_decref(labels);

    static const char *const malformed[] = { "", "app=cart,", "=x", "app in cart", "app in (a", "!a=b", "a b", "a: b" };
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_null(selector_of(malformed[i]));
}

static void tell(struct pods *pods, const char *app, const char *annotation, const char *value)
{
    json_t *pod = json_pack("{s{ss ss ss s{ss} s{ss}}}", "metadata", "uid", UID, "name", "cart", "namespace", "shop",
                            "labels", "app", app, "annotations", annotation, value);
    pods__update(pods, pod);
    json_decref(pod);
}

static bool wants(struct pods *pods, const char *uid, struct agent_request *agent)
{
    struct container_info container_info = { 0 };
    strcpy(container_info.pod_uid, uid);
    *agent = (struct agent_request){ .locks = true, .allocation_interval = MIB, .lock_ns = SECOND };
    return pods__want(pods, &container_info, agent);
}

TEST(in_a_pod_only_the_annotation_calls_for_the_agent)
{
    struct pods *pods = pods__new(NULL);
    struct agent_request agent;
    assert_true(wants(pods, "", &agent) && agent.locks);
    assert_true(wants(pods, UID, &agent) && !agent_request__any(&agent));

    tell(pods, "cart", EVENTS_ANNOTATION, " alloc, live\n");
    assert_true(pods__take_change(pods));
    assert_true(wants(pods, UID, &agent) && agent.allocations && agent.live && !agent.locks);
    assert_int_equal(agent.allocation_interval, MIB);
    tell(pods, "cart", EVENTS_ANNOTATION, " alloc, live\n");
    assert_false(pods__take_change(pods));

    tell(pods, "cart", EVENTS_ANNOTATION, "alloc=1,heap,lock=5ms");
    assert_true(wants(pods, UID, &agent) && agent.allocations && !agent.live && agent.locks);
    assert_int_equal(agent.allocation_interval, 64 * KIB);
    assert_int_equal(agent.lock_ns, 5 * MILLISECOND);

    tell(pods, "cart", EVENTS_ANNOTATION, "alloc=false,lock=off");
    assert_true(wants(pods, UID, &agent) && !agent_request__any(&agent));
    pods__free(pods);
}

TEST(a_selector_gives_way_only_for_unknown_pods_while_the_server_is_down)
{
    struct pods *pods = pods__new(selector_of("app=cart"));
    struct agent_request agent;
    pods__set_api_state(pods, API_UP);
    assert_false(wants(pods, UID, &agent));
    pods__set_api_state(pods, API_DOWN);
    assert_true(wants(pods, UID, &agent));
    assert_false(wants(pods, "", &agent));
    tell(pods, "till", "note", "");
    assert_false(wants(pods, UID, &agent));

    pods__set_api_state(pods, API_UP);
    tell(pods, "cart", "kubernetes.io/config.mirror", "0123456789abcdef0123456789abcdef");
    assert_true(wants(pods, "0123456789abcdef0123456789abcdef", &agent));
    pods__free(pods);
}

RUN_TESTS(cmocka_unit_test(label_selectors_mean_what_they_do_to_kubectl),
          cmocka_unit_test(in_a_pod_only_the_annotation_calls_for_the_agent),
          cmocka_unit_test(a_selector_gives_way_only_for_unknown_pods_while_the_server_is_down))
