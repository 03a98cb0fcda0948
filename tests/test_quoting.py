"""Quotes in delimited text: no row is lost to one, wherever the reader's blocks end."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.datasets import Dialect
from harness.data import files
from harness.data.files import File
from harness.data.own.formats import read_table
from harness.errors import InputError


def read(folder, text, block=files.BLOCK, **keys):
    """Each row's line and cells."""
    (folder / "table").write_text(text, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "BLOCK", block)
        table = read_table(File(folder / "table"), "x", Dialect(**keys), lambda row: "id" in row)
        columns = list(table.columns({str(n): n for n in range(table.width)}).values())
    return list(zip(columns[0].lines, *(c.cells.to_pylist() for c in columns), strict=True))


PROSE = st.text('ab ,;\t"\né', max_size=12).map(str.strip)


@given(
    st.lists(PROSE, min_size=1, max_size=15),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(30, 90),
)
def test_what_a_csv_writer_writes_is_read_back(tmp_path_factory, texts, separator, quoting, block):
    out, expected = io.StringIO(), []
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(["id", "text", "n"])
    for n, text in enumerate(texts):
        expected.append((out.getvalue().count("\n") + 1, str(n), text, "7"))
        writer.writerow(expected[-1][1:])
    folder = tmp_path_factory.mktemp("csv")
    assert read(folder, out.getvalue(), block, quotes=True) == expected
    if all(text.count(separator) < 2 or "\n" not in text for text in texts):  # none is like rows
        assert read(folder, out.getvalue(), block) == expected


@given(
    st.lists(st.sampled_from(['"open', 'shut"', "plain", '"a" b', '12" mix']), min_size=2),
    st.sampled_from(["\t", "|", "::", ",", ";"]),
    st.sampled_from([1, -1]),
)
def test_a_stray_quote_loses_no_row(tmp_path_factory, texts, separator, step):
    rows = [(str(n), *[text, "7"][::step]) for n, text in enumerate(texts)]
    text = "".join(separator.join(row) + "\n" for row in [["id", "b", "c"], *rows])
    expected, folder = [(n, *row) for n, row in enumerate(rows, 2)], tmp_path_factory.mktemp("tsv")
    assert read(folder, text, quotes=False) == expected
    if separator in ",;" and '"open' in texts:
        with pytest.raises(InputError, match="quotes: false"):
            read(folder, text)
    else:
        assert read(folder, text) == expected


def test_a_cell_that_does_hold_a_row_is_declared(tmp_path):
    text = 'id,text\n1,"a\n2,b"\n3,c\n'
    with pytest.raises(InputError, match=r"line 2.*takes in line 3.*quotes: true"):
        read(tmp_path, text)
    assert read(tmp_path, text, quotes=True) == [(2, "1", "a\n2,b"), (4, "3", "c")]


def test_prose_with_the_rows_number_of_commas_is_no_row(tmp_path):
    rows = read(tmp_path, 'id,stars,text\n1,5,"Good\ncheap, fast, small"\n2,4,ok\n')
    assert [row[3] for row in rows] == ["Good\ncheap, fast, small", "ok"]


def test_a_backslash_is_an_escape_only_where_the_row_needs_one(tmp_path):
    rows = read(tmp_path, 'id;a;b\n"1";"say \\"hi\\"";"x"\n"2";"C:\\";"y"\n')
    assert [row[2] for row in rows] == ['say "hi"', "C:\\"]


def test_a_bad_byte_in_a_later_block_is_named_by_its_line(tmp_path):
    with pytest.raises(InputError, match="line 42: not UTF-8"):
        read(tmp_path, "id,a\n" + "1,b\n" * 40 + "2,\0\n", block=16)
