"""`load`."""

from pathlib import Path
from uuid import uuid4

import pytest
from tests.cli.terminal import cursor, run

import quiesce

CSV = 'sku,name,price,count\n007,"Café, dark",1.5,3\n010,Thé à la crème,NA,-12\n'
ROWS = {
    "007": {"sku": "007", "name": "Café, dark", "price": 1.5, "count": 3},
    "010": {"sku": "010", "name": "Thé à la crème", "price": None, "count": -12},
}
SEMICOLONS = "sku;name;price;count\n007;Café, dark;1,5;3\n010;Thé à la crème;;-12\n"


def write(content, name="rows.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture
def loaded():
    """The rows that a file gives. The store plays no part, so it is always in memory."""

    def loaded(content, *options, name="rows.csv"):
        store = f"memory://{uuid4().hex}"
        with quiesce.open(store) as rt:
            assert run("load", "d", write(content, name), *options, "--store", store).text
            return rt.cell("d").get()

    return loaded


def test_rows_are_merged_in_one_commit_and_again_in_none(rt, cli):
    rt.cell("stock").set({"007": {"old": True}, "kept": 1})
    before = cursor(rt).sequence
    assert cli("load", "stock", write(CSV), "--key", "sku").text == "Loaded 2 rows into stock.\n"
    assert rt.cell("stock").get() == ROWS | {"kept": 1}
    again = cli("load", "stock", "rows.csv", "--key", "sku", "--json")
    assert again.json == {"document": "stock", "rows": 2}
    assert cursor(rt).sequence == before + 1


def test_many_rows(rt, cli):
    text = "id,square\n" + "".join(f"{n},{n * n}\n" for n in range(600))
    assert "600 rows" in cli("load", "d", write(text), "--key", "id").text
    assert rt.cell("d").get() == {str(n): {"id": n, "square": n * n} for n in range(600)}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("\ufeff" + CSV, id="byte-order mark"),
        pytest.param(CSV.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CSV.replace("\n", "\r"), id="CR"),
        pytest.param(CSV.rstrip(), id="no last newline"),
        pytest.param(CSV.replace("\n", "\n\n,,,\n"), id="empty rows"),
        pytest.param(CSV.replace("\n", ",\n"), id="empty last column"),
        pytest.param("Stock by sku, March\n\n" + CSV, id="title"),
        pytest.param(SEMICOLONS, id="semicolons and decimal commas"),
        pytest.param("sep=;\n" + SEMICOLONS, id="separator line"),
        pytest.param(SEMICOLONS.replace(";", "\t").encode("utf-16"), id="tabs in UTF-16"),
        pytest.param(CSV.encode("cp1252"), id="Windows-1252"),
    ],
)
def test_ordinary_variants_give_the_same_rows(loaded, content):
    assert loaded(content, "--key", "sku") == ROWS


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "", "NA", "2.50", "-1e3"], [1, None, None, 2.5, -1000.0]),
        (["1", "007"], ["1", "007"]),
        (["1", "+4420"], ["1", "+4420"]),
        (["1", "x", "NA", ""], ["1", "x", "NA", ""]),
        (["1", "9" * 20], ["1", "9" * 20]),
        (["1", "9" * 5000], ["1", "9" * 5000]),
        (["1", "nan", "1e999"], ["1", "nan", "1e999"]),
        (['"1,234.5"', "2"], [1234.5, 2]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_column_is_numbers_only_if_all_of_it_is(loaded, texts, values):
    rows = loaded("id,v\n" + "".join(f"{n},{text}\n" for n, text in enumerate(texts)), "--key=id")
    assert repr([rows[str(n)]["v"] for n in range(len(texts))]) == repr(values)


def test_keys_are_joined_and_stay_as_written(loaded):
    rows = loaded("land,size\nNA,1.50\nDE,2\n", "--key", "land", "--key", "size")
    assert rows == {"NA/1.50": {"land": "NA", "size": 1.5}, "DE/2": {"land": "DE", "size": 2}}


def test_options_settle_what_is_ambiguous(loaded):
    text = "id;v\na;1,234\n"
    assert loaded(text, "--key=id", "--decimal=comma")["a"]["v"] == 1.234
    assert loaded(text, "--key=id", "--decimal=point")["a"]["v"] == 1234
    assert loaded(text, "--key=id", "--text=v")["a"]["v"] == "1,234"
    tea = "чай"
    assert list(loaded(f"id\n{tea}".encode("koi8-r"), "--key=id", "--encoding=koi8-r")) == [tea]


def test_options_name_columns_in_any_case_and_rows_keep_the_files(loaded):
    assert loaded("ID,Size\nNA,1\n", "--key=id", "--text=size") == {"NA": {"ID": "NA", "Size": "1"}}
    assert loaded("ID\nID,id\na,b\n", "--key=id") == {"b": {"ID": "a", "id": "b"}}


def test_a_nul_is_text(loaded):
    rows = loaded(CSV.replace("dark", "dark\0"), "--key=sku", "--encoding=utf-8")
    assert rows["007"]["name"] == "Café, dark\0"


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("a,1\nb,NA\nc,(2)\n", "The column 'v' stays text, since line 4 has '(2)'.\n"),
        ("a,1\nb,2\nTotal,3\n", "Line 4 looks like a total, and was read as a row.\n"),
        ("1,tea\n2,pot\nc,7\n", ""),
    ],
)
def test_what_may_be_a_slip_in_the_file_is_noted(rows, note):
    outcome = run("load", "d", write("id,v\n" + rows), "--key=id", "--store=memory://")
    assert (outcome.text, outcome.stderr) == ("Loaded 3 rows into d.\n", note)


def test_guesses_are_said_on_standard_error():
    outcome = run("load", "d", write("Stock\n" + SEMICOLONS), "--key=sku", "--store=memory://")
    assert "header, which is on line 2" in outcome.stderr and "decimal marks" in outcome.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[\n {"id": 1, "v": ["007"]},\n {"id": "b", "v": null}\n]'),
        ("a.jsonl", '\ufeff{"id": 1, "v": ["007"]}\r\n\r\n{"id": "b", "v": null}'),
        ("export", '{"id": 1, "v": ["007"]}\n{"id": "b", "v": null}\n'),
    ],
)
def test_json_and_json_lines(loaded, name, text):
    rows = loaded(text, "--key", "id", name=name)
    assert rows == {"1": {"id": 1, "v": ["007"]}, "b": {"id": "b", "v": None}}


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.csv", 'T\nid,v\na,"1\n2"\n\nb,2\na,3\n', "the key 'a' twice, on lines 3 and 7"),
        ("a.csv", "id,v\na,1\nb\n", "line 3: the header has 2 fields, and this row has 1"),
        ("a.csv", "id,v\na,1\nb,2,3\n", "line 3: the header has 2 fields, and this row has 3"),
        ("a.csv", "id,v\na,1\n,2\n", "line 3: the key 'id'"),
        ("a.csv", 'id,v\na,1\nb,"2\n', "line 3: this is not CSV"),
        ("a.csv", "id,v\na,1\nid,v\n", "line 3: the header comes again"),
        ("a.csv", "id,v,v\na,1,2\n", "2 columns are named 'v'"),
        ("a.csv", "id;v\na;1,234\n", "line 2: '1,234' in the column 'v' can be read in two ways"),
        ("a.csv", "sku,v\na,1\n", "no header with 'id'"),
        ("a.csv", "id,v\n", "has no rows"),
        ("a.csv", "", "is empty"),
        ("a.xlsx", b"PK\3\4" + bytes(range(256)), "is not text"),
        ("a.json", '[{"id": 1},\n{"id": 1}]', "the key '1' twice, on lines 1 and 2"),
        ("a.json", '[{"id": 1},\n{"id": 2}', "line 2: this is not JSON"),
        ("a.json", '[{"id": 1},\n5]', "line 2: a row must be an object"),
        ("a.jsonl", '{"id": 1}\n{"id": true}', "line 2: the key 'id'"),
        ("a.jsonl", '{"id": 1}\n{"id": 2, "v": 99999999999999999999}', "line 2: "),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_named_and_nothing_is_stored(rt, cli, name, content, complaint):
    error = cli("load", "d", write(content, name), "--key", "id").error
    assert name in error and complaint in error
    assert cursor(rt).sequence == 0


def test_a_document_that_is_no_dict_is_kept(rt, cli):
    rt.cell("d").set([1])
    assert "list" in cli("load", "d", write(CSV), "--key", "sku").error
    assert rt.cell("d").get() == [1]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("title", ["", "Stock\n"])
def test_a_heading_may_wrap_before_the_key(loaded, title, ending):
    content = title + f'"unit\nprice",sku,"in\nstock",shop{ending}4,tea,9,a{ending}'
    row = {"unit\nprice": 4, "sku": "tea", "in\nstock": 9, "shop": "a"}
    assert loaded(content, "--key", "sku") == {"tea": row}
    assert loaded(content, "--key", "sku", "--key", "shop") == {"tea/a": row}


def test_the_key_tells_the_delimiter_when_every_line_has_two_kinds(loaded):
    rows = loaded("sku;name, full\n1;Tea, green\n2;Jam, red\n", "--key", "sku")
    assert rows == {
        "1": {"sku": 1, "name, full": "Tea, green"},
        "2": {"sku": 2, "name, full": "Jam, red"},
    }


@pytest.mark.parametrize("title", ["sku, by price", '"Stock'])
def test_a_title_is_not_taken_for_part_of_the_header(loaded, title):
    assert loaded(f'{title}\n"name";sku\ntea;1\njam;2\n', "--key", "sku") == {
        "1": {"name": "tea", "sku": 1},
        "2": {"name": "jam", "sku": 2},
    }
