// Writes the HTML report: one self-contained page, made of the files in page/ and the report's data as JSON.
#include <string.h>

#include "base/embed.h"
#include "report/formats.h"
#include "report/page_writer.h"

EMBED(page_html, "user/report/page/page.html");
EMBED(page_css, "user/report/page/page.css");
EMBED(format_js, "user/report/page/format.js");
EMBED(address_js, "user/report/page/address.js");
EMBED(profile_js, "user/report/page/profile.js");
EMBED(filter_js, "user/report/page/filter.js");
EMBED(tree_js, "user/report/page/tree.js");
EMBED(search_js, "user/report/page/search.js");
EMBED(flame_js, "user/report/page/flame.js");
EMBED(timeline_js, "user/report/page/timeline.js");
EMBED(lane_js, "user/report/page/lane.js");
EMBED(lanes_js, "user/report/page/lanes.js");
EMBED(methods_js, "user/report/page/methods.js");
EMBED(waits_js, "user/report/page/waits.js");
EMBED(leaks_js, "user/report/page/leaks.js");
EMBED(memory_js, "user/report/page/memory.js");
EMBED(notes_js, "user/report/page/notes.js");
EMBED(requests_js, "user/report/page/requests.js");
EMBED(findings_js, "user/report/page/findings.js");
EMBED(changes_js, "user/report/page/changes.js");
EMBED(captions_js, "user/report/page/captions.js");
EMBED(controls_js, "user/report/page/controls.js");
EMBED(page_js, "user/report/page/page.js");

static const char *const scripts[] = {
    format_js,   address_js,  profile_js,  filter_js,  tree_js,     search_js,   flame_js,
    timeline_js, lane_js,     lanes_js,    methods_js, waits_js,    leaks_js,    memory_js,
    notes_js,    requests_js, findings_js, changes_js, captions_js, controls_js, page_js,
};

// Copies the template up to a placeholder, and returns what follows that.
static const char *put_template(FILE *out, const char *template, const char *placeholder)
{
    const char *found = strstr(template, placeholder);
    fwrite(template, 1, found - template, out);
    return found + strlen(placeholder);
}

static void put_data(FILE *out, struct report *report, const struct series *chosen)
{
    // The page adds the lines by itself, when they are asked for.
    struct page page = { .out = out, .report = report, .naming = report->naming };
    page.naming.lines = page.naming.annotate = false;
    memset(&page.naming.by_id, 0, sizeof(page.naming.by_id));

    page__open(&page, NULL, '{');
    page__string(&page, "chosen", chosen->name);
    page__put_requests(&page);
    page__put_overview(&page);
    page__put_series(&page);
    page__put_references(&page);
    page__close(&page, '}');
    page__free(&page);
}

void write_html(FILE *out, struct report *report, const struct series *chosen)
{
    const char *rest = put_template(out, page_html, "/* STYLE */");
    fputs(page_css, out);
    rest = put_template(out, rest, "/* DATA */");
    put_data(out, report, chosen);
    rest = put_template(out, rest, "/* SCRIPT */");
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        fputs(scripts[i], out);
    fputs(rest, out);
}
