"""Every ```python block of the manual runs: a page's blocks in order, as one program."""

import os
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def program(page):
    """The page with all but its Python blocks blanked, so that a traceback gives its lines."""
    lines = []
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence" and token.info.strip() == "python":
            lines += [""] * (token.map[0] + 1 - len(lines))
            lines += token.content.splitlines()
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if program(page)], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program(page), encoding="utf-8")
    directory = tmp_path / "empty"
    directory.mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("QUIESCE_")}
    done = subprocess.run(
        [sys.executable, script],
        cwd=directory,
        env=environment,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def links(page):
    """The file and the anchor of each link within the repository."""
    targets = [
        child.attrGet("href") or child.attrGet("src")
        for token in MarkdownIt().parse(page.read_text(encoding="utf-8"))
        for child in token.children or ()
        if child.type in ("link_open", "image")
    ]
    parts = [target.partition("#") for target in targets if ":" not in target]
    return [(page.parent / (name or page.name), anchor) for name, _, anchor in parts]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", text.content.lower()).replace(" ", "-")
        for opening, text in pairwise(MarkdownIt().parse(page.read_text(encoding="utf-8")))
        if opening.type == "heading_open"
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_files_lead_somewhere(page):
    assert [file for file, _ in links(page) if not file.exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_headings_lead_somewhere(page):
    assert [(file, name) for file, name in links(page) if name and name not in anchors(file)] == []
