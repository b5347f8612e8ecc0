"""The site's configuration for Sphinx. `make docs` builds it, and fails on any broken link or anchor.

The pages are plain Markdown, so the navigation is kept here. Sphinx reads from the repository's root, which
lets a page link to any file in the repository, and checks the links of the README too.
"""

from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

# Each section is a folder of docs/. A page that is not named here comes last in its section.
SECTIONS = {
    "start": "install first-run ideas",
    "guides": "reproduce own-data deployed-policy write-a-method sweep-and-tune figures not-learning ogbench",
    "algorithms": "index td3 drb-tdc drb-tdc-plus iql sac flow chunks",
    "reference": "settings commands python configuration data environments runs policies reports tracking",
    "benchmarks": "index ablations replicas speed reliability commands",
    "development": "architecture extending gpu-testing /CONTRIBUTING /CHANGELOG",
}

project = html_title = "o2o"
root_doc = "docs/index"
include_patterns = ["*.md", "docs/**.md", "examples/**.md", "experiments/**.md"]
exclude_patterns = [".*", "runs", "site"]
extensions = ["myst_parser", "sphinx_copybutton"]
myst_enable_extensions = ["html_image", "strikethrough"]
myst_heading_anchors = 6  # with the names that GitHub gives them
suppress_warnings = ["misc.highlighting_failure", "myst.strikethrough"]
highlight_language = "text"
smartquotes = False  # it would turn the -- of a flag into a dash

html_theme = "furo"
html_theme_options = {"top_of_page_buttons": []}
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = html_use_index = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    if page != root_doc:
        return
    for folder, names in SECTIONS.items():
        pages = [name if name.startswith("/") else f"{folder}/{name}" for name in names.split()]
        found = [f"{folder}/{path.stem}" for path in sorted(Path(app.confdir, folder).glob("*.md"))]
        entries = "\n".join(dict.fromkeys(pages + found))
        source[0] += f"\n\n```{{toctree}}\n:hidden:\n:caption: {folder.capitalize()}\n\n{entries}\n```\n"


def fit_to_site(app: Sphinx, tree: nodes.document) -> None:
    page = app.env.docname
    if not page.startswith("docs/"):
        app.env.metadata[page]["orphan"] = True  # it need not be in the navigation
    if page == "README":
        app.env.metadata[page]["nosearch"] = True  # the manual says all of it again
    # A site cannot show a folder of the repository, so a link to one becomes its text and its path.
    for link in list(tree.findall(pending_xref)):
        target = (Path(app.srcdir, page).parent / link["reftarget"]).resolve()
        if target.is_dir() and target.is_relative_to(app.srcdir):
            path = target.relative_to(app.srcdir).as_posix()
            named = [] if path in link.astext() else [nodes.Text(f" ({path}/ in the repository)")]
            link.replace_self([*link.children, *named])


def add_entrance(app: Sphinx, error: Exception | None) -> None:
    redirect = f'<!doctype html><meta http-equiv="refresh" content="0; url={root_doc}.html">\n'
    Path(app.outdir, "index.html").write_text(redirect)


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("doctree-read", fit_to_site)
    app.connect("build-finished", add_entrance)
