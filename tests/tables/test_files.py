import csv
import gzip
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import ace_py as ace
from ace_py import limits
from ace_py.tables.cells import as_text
from ace_py.tables.export import write_csv
from ace_py.tables.schema import Schema

CLEAN = "id,income,site\n007,1250.5,North\n7,-3.125,São Paulo\nNA,,North\n"
SAVED = {
    "byte order mark": "\ufeff" + CLEAN,
    "mark and quotes": '\ufeff"id"' + CLEAN[2:],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped, decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "grouped": CLEAN.replace("1250.5", '"1,250.5"'),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Trial of 2024, second wave, final\n\n" + CLEAN,
    "padded title": "Trial,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "spaces": CLEAN.replace(",", " ,\N{NO-BREAK SPACE} "),
    "case": CLEAN.replace("id,income,site", "ID,Income,SITE").replace(",,North", ",,north"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("NA,,", "id,income,site\nNA,,"),
    "decomposed accent": CLEAN.replace("ã", "a\N{COMBINING TILDE}"),
    "missing word": CLEAN.replace(",,", ",n/a,"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="units.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return ace.read_table(tmp_path / name, **options)

    return read


def assert_clean(table):
    schema, values = Schema.of(table, ace.Design("pool")).read(table)
    assert table.ids("id") == ["007", "7", "NA"]
    assert [covariate.levels for covariate in schema.covariates] == [(), ("North", "São Paulo")]
    np.testing.assert_array_equal(values, [[1250.5, 0], [-3.125, 1], [np.nan, 0]])


def workbook(merged="Z98:Z99", hidden=(), **sheets):
    """A minimal Excel file. A sheet is its rows, or their XML, or None for a chart."""
    schemas = "http://schemas.openxmlformats.org"
    main, relationships = f"{schemas}/spreadsheetml/2006/main", f"{schemas}/officeDocument/2006/relationships"

    def cell(value):
        if str(value).startswith("#"):
            return f'<c t="e"><v>{value}</v></c>'
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    def links(*targets):
        items = (f'<Relationship Id="{id}" Type="{relationships}/{kind}" Target="{to}"/>' for id, kind, to in targets)
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{"".join(items)}</Relationships>'

    merges = f'<mergeCells><mergeCell ref="{merged}"/></mergeCells>'
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        states = dict.fromkeys(sheets, "visible") | dict(hidden)
        kinds = {name: "chartsheet" if rows is None else "worksheet" for name, rows in sheets.items()}
        listed = "".join(
            f'<sheet name="{name}" state="{states[name]}" sheetId="{n}" r:id="{name}"/>'
            for n, name in enumerate(sheets, 1)
        )
        book = f'<workbook xmlns="{main}" xmlns:r="{relationships}"><sheets>{listed}</sheets></workbook>'
        archive.writestr("_rels/.rels", links(("book", "officeDocument", "xl/workbook.xml")))
        archive.writestr("xl/workbook.xml", book)
        archive.writestr("xl/_rels/workbook.xml.rels", links(*((n, kinds[n], f"{kinds[n]}s/{n}.xml") for n in sheets)))
        for name, rows in sheets.items():
            if rows is None:
                archive.writestr(f"xl/chartsheets/{name}.xml", f'<chartsheet xmlns="{main}"><sheetViews/></chartsheet>')
                continue
            data = rows if isinstance(rows, str) else "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            archive.writestr(
                f"xl/worksheets/{name}.xml",
                f'<worksheet xmlns="{main}"><sheetData>{data}</sheetData>{merges}</worksheet>',
            )
    return content.getvalue()


SHEET = [
    ["Trial"],
    [],
    ["id", "income", "site"],
    ["007", 1250.5, "North"],
    [7, -3.125, "São Paulo"],
    ["NA", "", "North"],
]


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_read_like_the_clean_one(read, form):
    assert_clean(read(SAVED[form]))


def test_a_workbook_reads_like_the_clean_file(read):
    assert_clean(read(workbook(units=SHEET, unused=[]), "units.XLSX"))


def test_a_merged_cell_holds_for_each_of_its_rows(read):
    content = workbook("B2:B3", units=[["id", "site"], [1, "North"], [2], [3, "South"]])
    assert read(content, "units.xlsx").text("site") == ["North", "North", "South"]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"])
def test_an_error_cell_is_refused_as_it_is_in_csv(read, error):
    content = workbook(units=[["id", "outcome"], [1, 2.5], [2, error]])
    for table in (read(content, "units.xlsx"), read(f"id,outcome\n1,2.5\n2,{error}\n")):
        with pytest.raises(ace.AceError) as refusal:
            table.numbers("outcome")
        assert f"line 3, column 'outcome': '{error}' is not a number" in str(refusal.value)


def test_a_cell_that_is_not_available_is_missing(read):
    table = read(workbook(units=[["id", "age", "site"], [1, "#N/A", "#N/A"], [2, 40, "North"]]), "units.xlsx")
    np.testing.assert_array_equal(table.numbers("age"), [np.nan, 40])
    assert table.text("site") == ["", "North"]


def test_one_of_several_sheets_must_be_named(read):
    content = workbook(notes=[["Read me"]], units=SHEET)
    with pytest.raises(ace.AceError, match=r"--sheet, or sheet=\. It has: 'notes', 'units'"):
        read(content, "units.xlsx")
    assert_clean(read(content, "units.xlsx", sheet="units"))


def test_only_the_wanted_sheet_is_loaded(read):
    far = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048550"><c r="XFD1048550"><v>1</v></c></row>'
    content = workbook(model=far, units=SHEET)
    assert_clean(read(content, "units.xlsx", sheet="units"))
    for sheet in (None, "absent"):
        with pytest.raises(ace.AceError, match="It has: 'model', 'units'"):
            read(content, "units.xlsx", sheet=sheet)
    with pytest.raises(ace.AceError, match=r"Cannot read|past the limit"):
        read(content, "units.xlsx", sheet="model")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_charts_and_hidden_sheets_are_passed_over(read, state):
    content = workbook(hidden={"lists": state}, chart=None, lists=[["id"], ["a"]], units=SHEET)
    assert_clean(read(content, "units.xlsx"))
    assert read(content, "units.xlsx", sheet="lists").ids("id") == ["a"]
    with pytest.raises(ace.AceError, match=r"It has: 'units'\."):
        read(content, "units.xlsx", sheet="chart")


QUESTIONS = "Response ID,Where do you live?\n"
INTERNAL = '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}"\n'


@pytest.mark.parametrize("headings", [QUESTIONS + INTERNAL, "Who?,Where?\n" + INTERNAL, QUESTIONS, INTERNAL, ""])
@pytest.mark.parametrize("id", ["id", "ResponseId"])
def test_the_further_headers_of_a_survey_export_are_not_units(read, headings, id):
    table = read(f"ResponseId,Q1\n{headings}R_a,town\nR_b,village\nR_c,town\n", id=id)
    assert (table.ids("ResponseId"), table.text("Q1")) == (["R_a", "R_b", "R_c"], ["town", "village", "town"])


def test_compressed_text_is_read_within_the_limit(read, monkeypatch):
    content = gzip.compress((CLEAN + "\n" * 1000).encode())
    assert_clean(read(content, "units.csv.GZ"))
    for broken in (content[:-20], CLEAN):
        with pytest.raises(ace.AceError, match=r"cut short|Not a gzipped file"):
            read(broken, "units.csv.gz")
    monkeypatch.setattr(limits, "FILE_BYTES", 500)
    with pytest.raises(ace.AceError, match=r"bytes unpacked.*past the limit"):
        read(content, "units.csv.gz")


@pytest.mark.parametrize(
    ("name", "remedy"), [("a.rds", r"write\.csv"), ("a.zip", "Unpack"), ("a.dta.gz", "Unpack"), ("a.xpt", "as CSV")]
)
def test_a_format_that_is_not_read_has_a_remedy_that_fits(read, name, remedy):
    with pytest.raises(ace.AceError, match=remedy):
        read(gzip.compress(b"X\n\0\0"), name)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(ace.AceError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize("title", ["", "Trial\n", "Trial,,\n", "Site:,North\nDate:,today\n\n"])
def test_the_header_is_found_without_an_id_column(read, title):
    table = read(title + "age,bmi,note\n30,22,\n40,25,\n50,,\n60,28,x\n")
    assert table.names == ["age", "bmi", "note"] and table.numbers("age").tolist() == [30, 40, 50, 60]


def test_values_are_not_taken_for_a_header_or_a_total(read):
    table = read("surgery,state\nPartial,WA\nNone,ID\nTotal,OR\n")
    assert (table.text("surgery"), table.text("state")) == (["Partial", "None", "Total"], ["WA", "ID", "OR"])


@pytest.mark.parametrize("content", [",age,bmi\n0,30,22\n1,40,25\n", "age,,bmi\n30,x,22\n40,y,25\n"])
def test_a_column_without_a_name_is_ignored_with_a_warning(read, content):
    with pytest.warns(ace.AceWarning, match="has no name"):
        table = read(content)
    assert table.names == ["age", "bmi"] and len(table) == 2


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [('id,y\na,"1,234"\n', 1234, 1.234), ("id;y\na;1.234\n", 1.234, 1234), ('id,y,z\na,1.234,"1,2"\n', 1.234, 1234)],
)
def test_an_ambiguous_number_is_not_guessed(read, content, point, comma):
    with pytest.raises(ace.AceError, match=r"line 2, column 'y'.*could be.*--decimal"):
        read(content).numbers("y")
    assert [read(content, decimal=mark).numbers("y")[0] for mark in ".,"] == [point, comma]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "expected the names"),
        ("id,y\na,1\nb,1,5\n", "line 3: found 3 cells"),
        ("id,x,y\na,1,2\nb,1\n", "line 3: found 2 cells"),
        ("id,y\na,1\nb,2\nTotal,3\n", "line 4: 'Total' starts a total"),
        ("id,y\na,1\nb,2\nSource: the clinic,\n", "line 4: .* a note"),
        ('id,y\na,"1\nb,2\nc,3\n', "line 2: a quotation mark is not closed"),
        ('Title\nid,y\n\n"a\nb",1\nc,1O\n', "line 6, column 'y': '1O' is not a number"),
        ("id,site,y\na,North,1\nb,North\0,2\n", "line 3: a cell holds an invisible NUL"),
        ("id,y\na,1_0\n", "'1_0' is not a number"),
        ("id,y,y\na,1,2\n", "2 columns named 'y'"),
    ],
)
def test_a_malformed_file_names_the_cause(read, content, message):
    with pytest.raises(ace.AceError, match=message):
        read(content).numbers("y")


def test_unreadable_files_are_refused(read, tmp_path):
    with pytest.raises(ace.AceError, match="Cannot read"):
        ace.read_table(tmp_path / "absent.csv")
    with pytest.raises(ace.AceError, match="Cannot read"):
        read(CLEAN, "units.xlsx")
    with pytest.raises(ace.AceError, match="no text encoding named"):
        read(CLEAN, encoding="rot13")


@pytest.mark.parametrize(("limit", "value"), [("FILE_BYTES", 10), ("UNITS", 2)])
def test_a_file_past_a_limit_is_refused(read, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ace.AceError, match="past the limit"):
        read(CLEAN)


def test_a_long_file_is_read_whole_and_refused_past_the_limit_of_cells(read, monkeypatch):
    text = "id,x,note\n" + "".join(f"{row},{row / 4},a note too long to be held in place\n" for row in range(20_000))
    np.testing.assert_array_equal(read(text).numbers("x"), np.arange(20_000) / 4)
    with pytest.raises(ace.AceError, match="line 20002: 'Total'"):
        read(text + "Total,1,\n")
    monkeypatch.setattr(limits, "CELLS", 30_000)
    with pytest.raises(ace.AceError, match="Too many cells"):
        read(text)


@given(st.text("=+-@'\",; \tab1\n", min_size=1, max_size=6).map(as_text).filter(bool))
@settings(max_examples=300, derandomize=True, deadline=None)
def test_exported_text_is_no_formula_and_comes_back_the_same(text):
    stream = io.StringIO()
    write_csv(stream, ["id", "n"], [[text, -1.5]])
    _, (cell, number) = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    assert cell[0] not in "=+@-" or (cell[1:].isdigit() and cell[0] == "-")
    assert (as_text(cell), number) == (text, "-1.5")


def test_a_sheet_with_a_ragged_header_names_the_column(tmp_path):
    (tmp_path / "units.xlsx").write_bytes(workbook(Data=[["id", "age"], ["a", 30, "x"], ["b", 40, "y"]]))
    with pytest.raises(ace.AceError, match="line 2: column 3 has a value, but no name in the header on line 1"):
        ace.read_table(tmp_path / "units.xlsx")


@pytest.mark.parametrize("rows", ["AK,3\nID,5\nOH,4\n", "AK,Alaska\nHI,Hawaii\nID,Idaho\n"])
def test_idaho_is_not_taken_for_the_header(rows, tmp_path):
    (tmp_path / "units.csv").write_text("state,x\n" + rows)
    table = ace.read_table(tmp_path / "units.csv")
    assert (table.names, len(table)) == (["state", "x"], 3)


def test_a_comma_beside_decimal_points_is_not_taken_for_one(tmp_path):
    (tmp_path / "units.csv").write_text('id,age,source\na,0.5,"14,15"\nb,1.5,3\n')
    frame = {"id": ["a", "b"], "age": np.array([0.5, 1.5]), "source": ["14,15", "3"]}
    for pool in (frame, ace.read_table(tmp_path / "units.csv")):
        with pytest.raises(ace.AceError, match="'14,15' has another decimal mark"):
            ace.Study(ace.Design("pool"), pool=pool)


def test_prose_over_two_lines_is_one_cell(tmp_path):
    (tmp_path / "units.csv").write_text('id,note\na,"Includes:\nwheat, rye"\nb,none\n')
    assert ace.read_table(tmp_path / "units.csv").text("note") == ["Includes:\nwheat, rye", "none"]


@pytest.mark.parametrize(
    "content",
    [
        'id,note,y\na,"tall,1\nb,short",2\n',
        'id,note,y\na,",1\nb,",2\nc,x,3\n',
        'id,note,y\n"a,x,1\nb,x,2\nc",x,3\n',
        'id,note,y\na,"tall,1\nb,x,2\nc,"short",3\n',
        'id, y, note\na, 1, "tall\nb, 2, short"\n',
        'id,y,note\na,1,"tall\nb,2",\n',
        'id;note;y\r\na;"tall;1,5\r\nb;6" pipe;2,5\r\n',
    ],
)
def test_two_stray_quotes_do_not_merge_rows_unless_that_is_asked_for(read, content):
    with pytest.raises(ace.AceError, match=r"line 2: a quotation mark is not closed.*multiline=True"):
        read(content)
    assert len(read(content, multiline=True)) < len(content.splitlines()) - 1


@pytest.mark.parametrize("note", ["one\ntwo", "12 High St, Flat 2\nLeeds, UK", "f(a,b)\nreturn", "a, b\nc, d, e\nf, g"])
def test_a_cell_of_several_lines_that_are_not_rows_is_read(read, note):
    assert read(f'id,note,y\na,"{note}",1\nb,x,2\n').text("note") == [note, "x"]
