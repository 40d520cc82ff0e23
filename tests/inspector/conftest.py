import os
import shutil
from contextlib import ExitStack

import httpx
import pytest

from quiesce_contrib.inspector import serve


@pytest.fixture
def visit():
    """Serves a runtime's page, and gives a client of it."""
    with ExitStack() as stack:

        def visit(runtime, **options):
            url = stack.enter_context(serve(runtime, port=0, **options))
            # There is no TLS here, and loading the certificates would take longer than a test.
            client = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)
            return stack.enter_context(client)

        yield visit


@pytest.fixture
def client(rt, visit):
    return visit(rt)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        missing = "There is no chromium on PATH. On Debian: apt-get install chromium."
        if os.environ.get("CI", "").lower() not in ("", "0", "false"):
            pytest.fail(f"{missing} (CI is set, so this is not skipped.)", pytrace=False)
        pytest.skip(missing)
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()
