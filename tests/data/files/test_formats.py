import gzip
import io
import json
import lzma
import os
import pickle
import random
import zipfile
from contextlib import suppress

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from honest_tuning.data.files import Limits, read_table
from honest_tuning.errors import InputError

COLUMNS = {"label": ["yes", "no", "yes"], "score": [0.123456789012345, 1e-10, 1.0]}
FRAME = pd.DataFrame(COLUMNS)
CSV = FRAME.to_csv(index=False).encode()
JSON_LINES = b"""{"label": "yes", "score": 0.123456789012345}
{"score": 1e-10, "label": "no"}

{"label": "yes", "score": 1}
"""


def make_parquet(columns, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **options)
    return file.getvalue()


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def make_zip(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(name, content)
    return file.getvalue()


def make_shared_string_workbook(n_rows, length):
    cells = "".join(f'<row><c r="A{n + 1}" t="s"><v>0</v></c></row>' for n in range(n_rows))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as zipped:
        zipped.writestr("xl/worksheets/sheet1.xml", f"<sheetData>{cells}</sheetData>")
        zipped.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * length}</t></si></sst>")
    return file.getvalue()


SHEET = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FILES = {
    "csv": CSV,
    "gzip": gzip.compress(CSV),
    "json lines": JSON_LINES,
    "parquet": make_parquet(COLUMNS),
    **{
        f"pandas' json by {orient}": FRAME.to_json(orient=orient, double_precision=15).encode()
        for orient in ("columns", "index", "records", "split")
    },
    "json of lists": json.dumps(COLUMNS, indent=2).encode(),
    "arff": b"""% A comment
@RELATION 'two words'
@attribute 'label' {yes, no}
@ATTRIBUTE score REAL

@data
yes, 0.123456789012345
% Another
'no',1e-10
{1 1}
""",
    "orange": b"label\tscore\nno yes\tcontinuous\nclass\n"
    + CSV.split(b"\n", 1)[1].replace(b",", b"\t"),
    "xlsx": make_workbook(data=SHEET),
    "xlsx with a cover and a title": make_workbook(cover=[["Hello"]], data=[["Title"], [], *SHEET]),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_format_is_detected_regardless_of_file_name(content, tmp_path):
    path = tmp_path / "misnamed.txt"
    path.write_bytes(content)
    assert read_table(path).frame.to_dict("list") == COLUMNS
    assert read_table(content, name="upload").frame.to_dict("list") == COLUMNS


STRING_COLUMNS = {"code": ["007", "7", "NA"], "account": ["1" * 20, "1" * 19 + "2", "1" * 19 + "3"]}


@pytest.mark.parametrize(
    "content",
    [
        make_parquet(STRING_COLUMNS),
        pd.DataFrame(STRING_COLUMNS).to_json(orient="records", lines=True).encode(),
        pd.DataFrame(STRING_COLUMNS).to_json().encode(),
        b"@relation r\n@attribute code {007,7,NA}\n@attribute account string\n@data\n"
        + pd.DataFrame(STRING_COLUMNS).to_csv(index=False, header=False).encode(),
        b"code,account\nd,s\n,meta\n"
        + pd.DataFrame(STRING_COLUMNS).to_csv(index=False, header=False).encode(),
    ],
    ids=["parquet", "json lines", "json", "arff", "orange"],
)
def test_strings_in_typed_formats_are_not_parsed(content):
    assert read_table(content).frame.to_dict("list") == STRING_COLUMNS


def test_large_integers_keep_their_precision():
    nullable_ids = read_table(make_parquet({"id": [2**62, 2**62 + 1, None]})).frame["id"]
    assert nullable_ids.dropna().tolist() == [2**62, 2**62 + 1]
    content = pd.DataFrame(STRING_COLUMNS).to_csv(index=False).encode()
    assert read_table(content).frame["account"].tolist() == STRING_COLUMNS["account"]


def test_workbook_reports_its_sheet_and_uses_excel_row_numbers():
    table = read_table(make_workbook(cover=[["Hello"]], data=[[], [], *SHEET]))
    assert "Read “data”, the largest of 2 sheets." in map(str, table.notes)
    assert table.frame.index.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    "write",
    [
        lambda part: part.to_csv(index=False).encode(),
        lambda part: gzip.compress(part.to_csv(index=False).encode()),
        lambda part: part.to_json(orient="records", lines=True, double_precision=15).encode(),
        lambda part: make_parquet(part.to_dict("list")),
    ],
)
def test_spark_part_files_are_concatenated(write, tmp_path):
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-00000.crc").write_bytes(b"crc\0")
    (tmp_path / "part-00000").write_bytes(write(FRAME[:1]))
    (tmp_path / "part-00001").write_bytes(write(FRAME[1:]))
    assert read_table(tmp_path).frame.to_dict("list") == COLUMNS


def test_partition_column_is_restored_from_directory_names(tmp_path):
    for label, part in FRAME.groupby("label"):
        (tmp_path / f"label={label}").mkdir()
        (tmp_path / f"label={label}/part-0").write_bytes(make_parquet({"score": part["score"]}))
    frame = read_table(tmp_path).frame
    assert sorted(zip(frame["label"], frame["score"], strict=True)) == sorted(SHEET[1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["parquet"][:-20], "Parquet file is damaged"),
        (FILES["xlsx"][:-200], "workbook is damaged"),
        (FILES["gzip"][:-12], "compressed file is damaged"),
        (make_zip("scores.csv", CSV), "Unpack it"),
        (make_workbook(data=[]), "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is an image"),
        (b"%PDF-1.7\n1 0 obj\n<< /Type /Catalog >>\nendobj\n", "is a PDF"),
        (make_zip("word/document.xml", b"<w/>"), "office document"),
        (lzma.compress(CSV), "is an archive"),
        (pickle.dumps(COLUMNS), "such as a saved model"),
        (b"<!DOCTYPE html>\n<p>Not found, sorry</p>\n", "web page"),
        (b'{"cells": [], "nbformat": 4}', "is a notebook"),
        (b'{"a": [1, 2], "b": 3}', "holds no table"),
        (b'{"a": [1, 2', "JSON file cannot be read"),
        (FILES["arff"].replace(b"1e-10", b"1,2"), "Row 9 has 3 values"),
        (b"// made today\n" + JSON_LINES, "Row 1 is not one complete JSON object"),
        (JSON_LINES[:-3], "Row 4 is not one complete JSON object"),
        (JSON_LINES.replace(b"1e-10", b'"low"'), "In row 2, “score” holds another kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_corrupt_or_unsupported_file_raises_with_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content)


def test_outlying_cell_is_reported_before_the_sheet_is_allocated():
    book = openpyxl.load_workbook(io.BytesIO(FILES["xlsx"]))
    book.active["X1040001"] = "stray"
    book.save(file := io.BytesIO())
    with pytest.raises(InputError, match="column X and row 1,040,001, but only 9 cells"):
        read_table(file.getvalue())


FUZZ_TOKENS = [bytes([byte]) for byte in b"\"'\\,;\t\r\n {}[]()%@?-$.0\x00\xff"]
FUZZ_TOKENS += [
    b"1e999",
    b"null",
    b"NA",
    b"@data\n",
    b"\xef\xbb\xbf",
    b"9" * 30,
    b"\\ud800",
    b"[[",
    b"{1 ",
]


def mutate_bytes(content, rng):
    for _change in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 5, 40])
        copied = content[rng.randrange(len(content) + 1) :][: rng.randrange(30)]
        content = (
            content[:start] + rng.choice([b"", copied, *rng.sample(FUZZ_TOKENS, 3)]) + content[end:]
        )
    return content


def mutate_workbook(content, rng):
    """Mutate one archive member, because the ZIP checksums reject a mutation of the raw bytes."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        mutated_name = rng.choice([name for name in old.namelist() if name.startswith("xl/")])
        for name in old.namelist():
            new.writestr(
                name, mutate_bytes(old.read(name), rng) if name == mutated_name else old.read(name)
            )
    return file.getvalue()


FUZZ_CORPUS = FILES | {
    "quantities": b'Title\n\na;b;c\n"$1,5";(2);EU\n3 \xe2\x82\xac;4-;NA\n"x\\"y";5;EU\nTotal;;\n',
    "table json": FRAME.to_json(orient="table").encode(),
}


@pytest.mark.parametrize("format_name", FUZZ_CORPUS)
def test_fuzzed_file_returns_a_table_or_raises_input_error(format_name):
    """The environment variable `FUZZ_ROUNDS` sets the number of mutated files."""
    for seed in range(int(os.environ.get("FUZZ_ROUNDS", 60))):
        mutate = mutate_workbook if "xlsx" in format_name and seed % 4 else mutate_bytes
        content = mutate(FUZZ_CORPUS[format_name], random.Random(seed))
        with suppress(InputError):
            assert len(read_table(content, limits=Limits(megabytes=1, cells=10_000)).frame), seed


def test_missing_file_and_non_spark_directory_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="cannot be opened: No such file"):
        read_table(tmp_path / "nothing.csv")
    with pytest.raises(InputError, match="without Spark's part files"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,2\n" * 300_000, "larger than the limit of 1 MB"),
        (gzip.compress(b"1,2\n" * 300_000), "unpacks to more than"),
        (make_zip("xl/workbook.xml", b" " * 2_000_000), "unpacks to more than"),
        (make_parquet({"text": ["x" * 10_000] * 200}), "unpacks to more than"),
        (make_parquet({"texts": [["x" * 10_000]] * 200}), "unpacks to more than"),
        (make_parquet({"record": [{"text": "x" * 10_000}] * 200}), "unpacks to more than"),
        (
            make_parquet(
                {"text": ["x" * 10_000] * 200},
                use_dictionary=False,
                column_encoding="DELTA_BYTE_ARRAY",
            ),
            "unpacks to more than",
        ),
        (make_shared_string_workbook(n_rows=50, length=30_000), "unpacks to more than"),
        (
            b'{"a": 1}\n{"a": ' + b"[" * 8_000 + b"]" * 8_000 + b"}",
            "8,001 levels deep, and the limit is 16",
        ),
        (b'{"a\\"]": ' + b'{"]]": ' * 99 + b"1" + b"}" * 100, "100 levels deep"),
        (make_parquet({"deep": [json.loads("[" * 20 + "1" + "]" * 20)]}), "20 levels deep"),
        (b"1,2\n" * 600, "about 1,200 cells"),
        (make_parquet({"vector": [[0.0] * 600] * 2}), "about 1,200 cells"),
        (b"1," * 20 + b"1\n", "21 columns, and the limit is 20"),
        (b"".join(b'{"key%d": 1}\n' % i for i in range(21)), "21 columns"),
        (make_workbook(data=[["a"], *[[]] * 500, {"J": "stray"}]), "about 5,020 cells"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_exceeding_a_limit_raises_input_error(content, message):
    with pytest.raises(InputError, match=message):
        read_table(content, limits=Limits(megabytes=1, cells=1_000, columns=20))
