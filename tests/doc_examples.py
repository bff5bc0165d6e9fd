"""The code blocks of the docs, for the tests that run them."""

import re

from cases import ROOT

FENCE = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def text_at(address):
    """A page, as "risk.md", or one of its second-level sections, as "products.md#notes"."""
    page, _, anchor = address.partition("#")
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    if not anchor:
        return text
    sections = re.split(r"^## ", text, flags=re.MULTILINE)[1:]
    (section,) = [each for each in sections if anchor_of(each.splitlines()[0]) == anchor]
    return section


def blocks(address):
    """(language, code) for each block that names its language."""
    return [(language, block) for language, block in FENCE.findall(text_at(address)) if language]


def code(language, *addresses):
    return "\n".join(block for each in addresses for found, block in blocks(each) if found == language)
