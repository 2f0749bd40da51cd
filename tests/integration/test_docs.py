"""The Python blocks of the README and the manual run, in order, with one namespace per page.

They run in the test process, which has already imported the package and loaded its kernels.
"""

import re
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn import config_context

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): "\n".join(blocks)
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.S | re.M))
}
OPTIONAL_MODULES = ["dask", "onnxruntime", "rich", "shap", "skops"]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES)
def test_code_blocks_run(page, tmp_path, monkeypatch, request):
    for module in OPTIONAL_MODULES:
        if re.search(rf"^(from|import) {module}\b", PAGES[page], re.M) and not find_spec(module):
            pytest.skip(f"requires {module}")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    request.addfinalizer(lambda: plt.close("all"))
    with config_context():  # restores any setting that the page changes
        exec(compile(PAGES[page], f"<{page}>", "exec"), {"__name__": "__main__"})
