"""The settings of the site that `make docs` builds."""

import re

import isospan

project = "isospan"
release = isospan.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
default_role = "py:obj"
# Values such as "auto" must keep their straight quotes, to be copied into code.
smartquotes = False

html_theme = "furo"
html_title = f"isospan {release}"
html_show_copyright = False

myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples/gallery",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
}

# What index.md links to where it is read as plain Markdown, and the page that is made from that.
GENERATED = {"../examples/gallery": "gallery/index.rst"}


def add_navigation(app, page, source):
    """Make the sidebar from the tables of index.md, so that the page stays plain Markdown."""
    if page != "index":
        return
    text = source[0]
    for folder, generated in GENERATED.items():
        text = text.replace(f"]({folder})", f"]({generated})")
    for section in text.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{target}>\n" for title, target in links)
        if entries:
            text += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"
    source[0] = text


def skip_scikit_learn(app, what, name, member, skip, options):
    """Leave out the methods that every estimator inherits, whose docstrings cite another site."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn.") or None


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("autodoc-skip-member", skip_scikit_learn)
