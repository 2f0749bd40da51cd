from sklearn_sgdridge import __version__

project = "sklearn-sgdridge"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "furo"
myst_heading_anchors = 3
myst_enable_extensions = ["deflist"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
default_role = "literal"
