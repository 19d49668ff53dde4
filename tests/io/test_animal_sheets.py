import datetime

import openpyxl
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.io.animal_sheets import read_animal_sheet

PATHS = ["/study/day1/m1.mp4", "/study/day1/Mé.2.mp4"]
CLEAN = {PATHS[0]: [("007", "wild type")], PATHS[1]: [("8", "ko, het")]}


def cells_of(path, paths=PATHS):
    return {name: [row.cells for row in rows] for name, rows in read_animal_sheet(path).by_recording(paths).items()}


@pytest.mark.parametrize(
    "text",
    [
        'source,animal,group\nm1.mp4,007,wild type\nMé.2.mp4,8,"ko, het"\n',
        "\ufeffsep=;\r\nVideos;;\r\n;;\r\nVIDEO FILE ;Animal;Group;\r\nM1;007; wild type\r\n;;\r\nmÉ.2;8;ko, het",
        "\n\tanimal\tFile name\tgroup\n\t007\tD:\\lab\\day1\\m1.MP4\twild type\n\t8\t/old/Me\u0301.2.mp4\tko, het\n",
        ',recording,animal,group\n0,m1,007,wild type\n1,m1,007,wild type\n2,day1/Mé.2,8,"ko, het"\n3,day2/Mé.2,9,wt',
    ],
)
def test_a_sheet_as_people_save_it_reads_as_the_clean_one(tmp_path, text):
    (tmp_path / "animals.csv").write_bytes(text.encode())
    assert cells_of(tmp_path / "animals.csv") == CLEAN


def test_a_workbook_with_a_title_merged_cells_and_dates(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    born = datetime.datetime(2020, 3, 1)
    for row in (["Cohort 3"], [], ["Video", "Individual", "Born", "g"], ["m1", 0, born, 21.0], [None, 1, None, 0.3]):
        sheet.append([None, *row])
    sheet.merge_cells("B4:B5")
    sheet["XFD900000"].number_format = "0.0"
    workbook.save(tmp_path / "animals.xlsx")
    assert cells_of(tmp_path / "animals.xlsx") == {PATHS[0]: [("0", "2020-03-01", "21"), ("1", "", "0.3")]}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "mouse,group\n1,wt", "one called source, video"),
        ("a.csv", "video,group\nm1,wt\nm1.mp4,ko", "lines 2 and 3: they say different things"),
        ("a.csv", "video,group\nm1,wt\n,ko", "line 3: its video is empty"),
        ("a.csv", "video,group\nm2,wt", "line 2: m2 could be /a/m2.mp4 or /b/m2.mp4"),
        ("a.csv", "video,file,group\nm1,m1,wt", "video and file could mean the same"),
        ("a.csv", "video,group,Group\nm1,wt,ko", "two columns are called Group"),
        ("a.csv", "video,group\nm1,wt,ko", "line 2: 3 cells"),
        ("a.csv", "video,group\nm1,\xe9", "not UTF-8"),
        ("a.xlsx", "video,group", "cannot be read as an Excel workbook"),
        ("a.xls", "video,group", "save the sheet as .xlsx or .csv"),
    ],
)
def test_an_unclear_sheet_is_refused_with_its_cause(tmp_path, name, text, words):
    (tmp_path / name).write_text(text, "latin-1")
    with pytest.raises(UsageError, match=f"{name}.*{words}"):
        cells_of(tmp_path / name, [*PATHS, "/a/m2.mp4", "/b/m2.mp4"])
