import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("node"), reason="the tests of the pages' scripts need Node.js")
def test_the_scripts_pass_their_own_tests():
    root = Path(__file__).parents[2]
    if not (root / "package.json").exists():
        pytest.skip("the tests of the pages' scripts need the source tree")
    files = sorted(root.glob("tests/web/scripts/*.test.js"))
    done = subprocess.run(["node", "--test", *files], capture_output=True, text=True, timeout=60)
    assert files
    assert done.returncode == 0, done.stdout
