import os
import re

import pytest

from chainsdask.core.errors import UsageError
from chainsdask.io.labels import read_labels
from tests.io.labels.samples import (
    DLC,
    PLAIN,
    assert_clean,
    read_text,
)

SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
    "tabs": lambda text: text.replace(",", "\t"),
    "german": lambda text: "sep=;\n" + re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "title and empty rows": lambda text: "Mice, 2026\n\n" + text.replace("\n", "\n,,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "capitals": lambda text: re.sub(
        r"\b(scorer|bodyparts|coords|image|label|x|y)\b", lambda word: word[0].upper(), text
    ),
    "empty columns": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "short rows and NaN": lambda text: text.replace(",,\n", "\n", 1).replace(",,\n", ",NaN,nan\n"),
}


@pytest.mark.parametrize("text", [DLC, PLAIN], ids=["deeplabcut", "plain"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(folder, text, way):
    assert_clean(read_text(folder, SAVED_AS[way](text)), folder)


def test_an_oversized_or_non_utf8_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(DLC.encode("utf-16"))
    with pytest.raises(UsageError, match="not UTF-8"):
        read_labels([tmp_path / "a.csv"])
    os.truncate(tmp_path / "a.csv", 1 << 34)
    with pytest.raises(UsageError, match="limit of 512 MB"):
        read_labels([tmp_path / "a.csv"])
