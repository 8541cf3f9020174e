import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from semcache import InputError
from semcache.evaluation.calibrate.pairs import read_pairs

EXPECTED = [("café, open?", "is it open", True), ('a 5" nail', 'a 6" nail', False)]
ROWS = '"café, open?",is it open,{}\n"a 5"" nail","a 6"" nail",{}\n'
CSV = "a,b,same\n" + ROWS.format(1, 0)


@pytest.fixture
def read(tmp_path):
    def read(content, name="pairs.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_pairs(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",,\n,,,,\n\n"),
        "My pairs,,\n\n" + CSV,
        "Sentence1, SENTENCE 2 ,Label\n" + ROWS.format("TRUE", "False"),
        "question1,question2,is_duplicate\n" + ROWS.format(" Yes", "no "),
        "text_a,text_b,labels\n" + ROWS.format("1.0", "0.0"),
        "a,b,same\n" + ROWS.format("1E+00", "０"),
        'sep=;\nA;B;Same\ncafé, open?;is it open;WAHR\n"a 5"" nail";"a 6"" nail";FALSCH',
        'id\tsame\tb\ta\n7\t1\tis it open\tcafé, open?\n8\t0\ta 6" nail\ta 5" nail\n',
        '{"A": "café, open?", "b": "is it open", "label": 1, "x": {}}\n\n'
        '{"a": "a 5\\" nail", "b": "a 6\\" nail", "same": "no"}',
    ],
)
def test_reads_files_as_people_save_them(read, content):
    pairs, _ = read(content)
    assert [pair[:3] for pair in pairs] == EXPECTED


def test_keeps_the_tool_the_kind_and_the_line(read):
    pairs, notes = read('Title\na,b,same,Tool,kind\n"x\ny",z,1,find,filler\n\np,q,0\n')
    assert pairs == [("x\ny", "z", True, "find", "filler", 3), ("p", "q", False, "", "", 6)]
    assert "header is on line 2" in notes[0]


@pytest.mark.parametrize("second", ['"Jaws" cast', 'nail of 5"'])
def test_an_unquoted_tsv_loses_no_row_to_a_quotation_mark(read, second):
    pairs, notes = read(f'a\tb\tsame\n"open\tx\t1\n{second}\ty\t0\n')
    assert [pair.a for pair in pairs] == ['"open', second]
    assert "read as text" in notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no pairs"),
        ("a,b,same\n", "holds no pairs"),
        ("x,y,1\n", "line 1 should name the columns"),
        ("a,b,score\nx,y,1\n", "line 1 has no 'same'"),
        ("a,b,same,label\nx,y,1,0\n", "line 1: both 'same' and 'label'"),
        (CSV + "x,y,maybe\n", "line 4: the label 'maybe'"),
        (CSV + "x,y,0.7\n", "line 4: the label '0.7'"),
        (CSV + "x,y,\n", "line 4: 'same' is empty"),
        (CSV + ",y,1\n", "line 4: 'a' is empty"),
        (CSV + "x,y,1,0\n", "line 4 has more cells"),
        (CSV + '"x,y,1\np,q,0\n', "line 4 has a stray quotation mark"),
        (CSV + '"x,y,1\np",q,0\n', "line 4 has a stray quotation mark"),
        pytest.param(CSV + "x" * 200_000, "line 4 is longer", id="long"),
        (CSV.encode("cp1252"), "line 2 is not UTF-8"),
        (CSV.encode("utf-16"), "not UTF-8"),
        ('{"a": "x", "b": "y", "same": true}\n{"a": ', "line 2 is not JSON"),
        ('{"a": "x", "b": "y", "same": true, "same": false}', "line 1: both"),
        ('{"a": 1, "b": "y", "same": true}', "line 1: 'a' must be text"),
        ('[{"a": "x", "b": "y", "same": true}]', "line 1 is not a JSON object"),
        pytest.param("[" * 50_000, "line 1 is not JSON", id="deep"),
    ],
)
def test_names_the_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"pairs.csv: .*{message}"):
        read(content)


texts = st.text(st.sampled_from("ab \"',;\t|\n\u2028é中")).map(str.strip).filter(bool)


@given(st.lists(st.tuples(texts, texts, st.booleans()), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("a", "b", "same"), *rows])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(content.getvalue().encode())
    assert [pair[:3] for pair in read_pairs(path)[0]] == rows
