#include "analysis/html/html.h"

#include "analysis/html/parts.h"
#include "base/embed.h"

/* scripts/html-page makes it out of the folder `page`. It ends where the data begins. */
EMBED(html_page, "report.html");

int html_encode(struct summary *summary, struct sweep *sweep, struct writer *out,
		struct error *error)
{
	writer_put(out, html_page, html_page_end - html_page);
	writer_puts(out, "<script type=\"application/json\" id=\"data\">");
	data_open(out, NULL, '{');
	html_write_tables(summary, out);
	html_write_verdict(summary, out);
	if (sweep)
		html_write_sweep(sweep, out);

	int failure =
		html_write_flames(summary, out, error) ?: html_write_timeline(summary, out, error);

	data_close(out, '}');
	writer_puts(out, "</script>\n</body>\n</html>\n");
	return failure;
}
