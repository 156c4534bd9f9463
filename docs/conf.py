"""Sphinx's settings, and the parts of the site that are generated: its contents, the settings and the commands."""

import inspect
import re
import sys
from dataclasses import fields
from pathlib import Path
from textwrap import indent

import click
from docutils import nodes
from sphinx.util.docutils import SphinxDirective

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent))

from ace_py import __version__, cli  # noqa: E402
from ace_py.design.settings import SETTINGS, Settings, shape_of  # noqa: E402

project, release, copyright = "ACE", __version__, "The ACE maintainers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
default_role = "literal"
smartquotes = False  # It would turn an option's two hyphens into a dash.

autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = napoleon_attr_annotations = False
napoleon_custom_sections = [("Conditions", "params_style"), ("Execution", "params_style")]
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_title = f"ACE {release}"
templates_path = ["_templates"]
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_search_summary = False  # A browser will not fetch the excerpts for a site that is opened from the disk.
html_sidebars = {"**": ["contents"]}
html_context = {"default_mode": "auto"}
html_theme_options = {"navbar_center": [], "secondary_sidebar_items": ["page-toc"], "show_toc_level": 2}

PARTS = {
    "Guide": ["guide/*.md"],
    "Specification": ["specification/*.md"],
    "Reference": ["reference.md", "reference/*"],
    "Evidence": ["*.md"],
}


def add_contents(app, name, source):
    """So that no page needs a directive. Each part is in the order of the opening pages' tables."""
    if name != "index":
        return
    openings = [DOCS / "reference.md", DOCS / "index.md", *DOCS.glob("*/index.md")]
    linked = [(page.parent / link).resolve() for page in openings for link in tabled_links(page)]
    places = {page: linked.index(page) for page in linked}
    listed = {DOCS / "index.md"}
    for caption, patterns in PARTS.items():
        pages = [page for pattern in patterns for page in sorted(DOCS.glob(pattern)) if page not in listed]
        pages.sort(key=lambda page: -1 if page in openings else places.get(page, len(linked)))
        listed.update(pages)
        names = "\n".join(page.relative_to(DOCS).as_posix() for page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"


def tabled_links(page):
    rows = (line for line in page.read_text(encoding="utf-8").splitlines() if line.startswith("|"))
    return [link for row in rows for link in re.findall(r"\]\(([^)#]+)", row)]


def heading(text, rule):
    return f"{text}\n{rule * len(text)}\n"


class Generated(SphinxDirective):
    def run(self):
        return self.parse_text_to_nodes("\n".join(self.lines()), allow_section_headings=True)


class SettingList(Generated):
    """Every setting, from its declaration."""

    def lines(self):
        for group in reversed(Settings.__bases__):
            yield heading(group.__doc__.rstrip("."), "-")
            for name in (field.name for field in fields(group)):
                form, item = shape_of(name)
                kind = {str: "text", float: "number", int: "whole number"}[item]
                kind = {"one": kind, "list": f"list of {kind}s", "pairs": "dictionary"}[form]
                default = SETTINGS[name].default
                yield f"`{name}` : {kind}" + ("" if default is None else f" : by default `{default!r}`")
                yield f"   {SETTINGS[name].metadata['meaning']}\n"


class CommandList(Generated):
    """Every command's own help."""

    def lines(self):
        root = click.Context(cli.main, info_name="ace")
        for task, names in cli.TASKS.items():
            yield heading(task, "-")
            for name in names:
                command = cli.main.get_command(root, name)
                context = click.Context(command, root, name)
                yield heading(f"ace {name}", "~")
                yield f".. code-block:: text\n\n   ace {name} {' '.join(command.collect_usage_pieces(context))}\n"
                for paragraph in inspect.cleandoc(command.help).split("\n\n"):
                    is_verbatim = paragraph.startswith("\b")  # click's mark for lines that are not to be wrapped.
                    yield (
                        f".. code-block:: text\n\n{indent(paragraph[2:], '   ')}\n" if is_verbatim else f"{paragraph}\n"
                    )
                options = (each.get_help_record(context) for each in command.params if isinstance(each, click.Option))
                for usage, meaning in filter(None, options):
                    yield f"``{usage}``\n   {meaning}\n"


def leave_out_settings(app, what, name, obj, options, lines):
    """`help(Design)` lists the settings, and the site groups them below it."""
    if name == "ace_py.Design":
        del lines[lines.index(next(iter(SETTINGS))) : lines.index("Examples") - 1]


def set_dashes(app, doctree):
    """Sphinx puts two hyphens after a parameter's name, and leaves it to `smartquotes` to join them."""
    for text in list(doctree.findall(lambda node: isinstance(node, nodes.Text) and " -- " in node)):
        if not isinstance(text.parent, nodes.literal | nodes.literal_block):
            text.parent.replace(text, nodes.Text(text.replace(" -- ", " \N{EN DASH} ")))


def setup(app):
    app.add_directive("ace-settings", SettingList)
    app.add_directive("ace-commands", CommandList)
    app.connect("source-read", add_contents)
    app.connect("doctree-read", set_dashes)
    app.connect("autodoc-process-docstring", leave_out_settings, priority=100)
