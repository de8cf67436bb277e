import sys
from pathlib import Path

import sipblas

sys.path.append(str(Path(__file__).parent))

project, release = "sipblas", sipblas.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
]
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
myst_heading_anchors = 2
plot_formats = ["svg"]
plot_html_show_formats = plot_html_show_source_link = False
html_theme = "furo"
html_title = f"sipblas {release}"
html_show_copyright = False
