"""Opening a report in a browser."""

from contextlib import contextmanager


@contextmanager
def opened(browser, file, width=1366, height=768, **options):
    """Fails if the page asks the network for anything, throws, or opens a dialog."""
    with browser.new_page(viewport={"width": width, "height": height}, **options) as page:
        faults = []
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri())
        if options.get("java_script_enabled", True):
            page.locator(".explorer:not(.ready)").last.wait_for(state="detached")
        yield page
        assert faults == []
