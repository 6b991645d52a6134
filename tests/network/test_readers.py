import bz2
import contextlib
import gzip
import io
import lzma
import zipfile
from compression import zstd

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from mmsbjax.errors import InputError
from mmsbjax.readers import grids, read_network

CLEAN = "source,target,time,weight\nAnn Lee,Zoë,2024-01-03,1.5\nZoë,NA,2024-01-15,2\n#py,007,2024-02-20,1200.25\n"
LINKS = [
    ["Ann Lee", "Zoë", pd.Timestamp("2024-01-03"), 1.5],
    ["Zoë", "NA", pd.Timestamp("2024-01-15"), 2],
    ["#py", "007", pd.Timestamp("2024-02-20"), 1200.25],
]
HEADER, *BODY = CLEAN.splitlines(keepends=True)


def read(contents, **options):
    return read_network(io.BytesIO(contents.encode() if isinstance(contents, str) else contents), **options)


def rows(contents, **options):
    return read(contents, **options).links.to_numpy().tolist()


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for title, cells in sheets.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


FRAME = pd.DataFrame(LINKS, columns=["source", "target", "time", "weight"])
FORMS = {
    "clean": CLEAN,
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    **{library.__name__: library.compress(CLEAN.encode()) for library in (gzip, bz2, lzma, zstd)},
    "zip": zipped(links=CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("Ann Lee", '"Ann Lee"').replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "padded": CLEAN.replace("Ann Lee", "Ann\xa0Lee").replace("NA", '"NA"').replace(",", ", "),
    "decomposed accent": CLEAN.replace("ë", "e\u0308", 1),
    "title": "Messages,,,\nExported,2024-03-01,,\n,,,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n , ,,\n"),
    "comments": "# from a to b\n" + CLEAN.replace("\nZoë", "\n# January, so far\nZoë") + "#end\n",
    "commented header": "# " + CLEAN,
    "other names": "Sender ID,RECIPIENT,Date (UTC),Count\n" + "".join(BODY),
    "unusual names": "giver,taker,when,weight\n" + "".join(BODY),
    "joined files": HEADER + BODY[0] + HEADER + "".join(BODY[1:]),
    "totals": CLEAN + "Total,,,1203.75\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "reversed columns": FRAME.iloc[:, ::-1].to_csv(index=False),
    "row numbers": FRAME.to_csv(),
    "row numbers from R": HEADER + "".join(f"{row},{line}" for row, line in enumerate(BODY, 1)),
    "long text": FRAME.assign(body='Hello,\n\n"you"\n').to_csv(index=False),
    "parquet": FRAME.to_parquet(),
    "parquet, indexed": FRAME.set_index(["source", "target"]).to_parquet(),
    "excel": workbook(about=[["Notes"]], links=[["My links"], [], list(FRAME), *LINKS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_links(form):
    assert rows(FORMS[form]) == LINKS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2\n", [[1, 2]]),
        ("1  2\t\n  2\t3\n", [[1, 2], [2, 3]]),
        ("1 2\t5\n2 3\t5\n", [[1, 2], [2, 3]]),
        ("a,b\n1,2\n", [[1, 2]]),
        ("a,b\nb,c\n", [["a", "b"], ["b", "c"]]),
        ("u1,u2\nu3,u4\n", [["u1", "u2"], ["u3", "u4"]]),
        ("person,friend\nann,bob\n", [["ann", "bob"]]),
        ("char1,char2,book\nann,bob,x\n", [["ann", "bob"]]),
        ("#a,#b\n#b,c\n", [["#a", "#b"], ["#b", "c"]]),
        ("#a #b\n#b c\n", [["#a", "#b"], ["#b", "c"]]),
        ("#some comment\n1 2\n# more of it\n2 3\n", [[1, 2], [2, 3]]),
        ("go,from\nfrom,to\nto,go\n", [["from", "to"], ["go", "from"], ["to", "go"]]),
        ("# Nodes: 2\n# ToNodeId\tFromNodeId\n1\t2\n", [[2, 1]]),
        ("My own network\n\n1 2\n2 3\n", [[1, 2], [2, 3]]),
        ("Lee, Ann;Ray, Bob\nRay, Bob;Cat\n", [["Lee, Ann", "Ray, Bob"], ["Ray, Bob", "Cat"]]),
        ("7,007\n7,1\n", [["7", "1"], ["7", "007"]]),
        ("source,target\n1,2.0\n2,3.0\n", [[1, 2], [2, 3]]),
        ("1.000000000000000000e+00 2.000000000000000000e+01\n", [[1, 20]]),
        (",0,1\n0,5,6\n1,6,7\n2,6,7\n", [[5, 6], [6, 7]]),
        ("10.1.10.5 10.1.10.6 80\n", [["10.1.10.5", "10.1.10.6"]]),
        ("Marsh 2001,May 1999,3\n", [["Marsh 2001", "May 1999"]]),
        ("1700000000.0 1157.0 1232.0\n", [[1157, 1232, pd.Timestamp("2023-11-14 22:13:20")]]),
        ("1 2 {}\n2 3 {'weight': 4, 'x': 'a b'}\n", [[1, 2, 1], [2, 3, 4]]),
        ("% bip unweighted\n1 1\n", [[1, 1]]),
        ("% asym positive\n1 2 3 4\n", [[1, 2, 4, 3]]),
        ("Source,Target,Type\n1,2,Directed\n3,2,Undirected\n", [[1, 2], [2, 3], [3, 2]]),
        ("1700000001 1700000002\n", [[1700000001, 1700000002]]),
        ("1700000000 1 2\n", [[1, 2, pd.Timestamp("2023-11-14 22:13:20")]]),
        ("1 2 2024-01-03 10:15\n", [[1, 2, pd.Timestamp("2024-01-03 10:15")]]),
        ("from,to,Date,Time\n1,2,2024-01-03,1:15 PM\n", [[1, 2, pd.Timestamp("2024-01-03 13:15")]]),
        ("from,to,date\n1,2,45294.25\n", [[1, 2, pd.Timestamp("2024-01-03 06:00")]]),
        (",a,b\nb,1,\na,0,0\n", [["b", "a"]]),
        ("0 1 0\n0 0 1\n0 0 0\n", [[0, 1], [1, 2]]),
        ("source,target\na,b\n# so far, so good\n# a,b\n# 1 fan,b\n", [["# 1 fan", "b"], ["a", "b"]]),
        ("source,target\n", []),
        ("source,target\n1e+05,7\n7,100000\n", [[7, 100000], [100000, 7]]),
        ("source;target\n1,200;7\n7;1,200\n", [[7, 1200], [1200, 7]]),
        ("source,target\n\uff17,1\n1,7\n", [[1, 7], [7, 1]]),
        ("source,target\n7,1\n7.0,1\n", [["7", "1"], ["7.0", "1"]]),
    ],
)
def test_layouts(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M:%S,%f",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%y, %H:%M",
        "%m/%d/%Y %I:%M:%S %p",
        "%m-%d-%y %H:%M",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%Y%m%d%H%M",
    ],
)
def test_spellings_of_dates(spelling):
    times = pd.to_datetime(["2024-01-02 00:30", "2024-02-01 12:05", "2024-05-31 23:59"])
    text = "source,target,time\n" + "".join(f'1,2,"{time.strftime(spelling)}"\n' for time in times)
    assert read(text).links.time.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("1/2/2024 3:04", {"date_format": "day-first"}, "2024-02-01 03:04"),
        ("1/2/2024", {"date_format": "month-first"}, "2024-01-02"),
        ("2024-01-02", {"date_format": "day-first"}, "2024-01-02"),
        ("24/01/02", {"date_format": "%y/%m/%d"}, "2024-01-02"),
        ("1700000000123", {}, "2023-11-14 22:13:20.123"),
        ("1700000000.5", {}, "2023-11-14 22:13:20.5"),
        ("1700000000000000000", {}, "2023-11-14 22:13:20"),
        ("2", {"time_unit": "days"}, "1970-01-03"),
    ],
)
def test_units_and_formats(cell, options, expected):
    assert read(f"source,target,time\n1,2,{cell}\n", **options).span[0] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "empty"),
        ("# only this\n", "only comments"),
        ("source,target,time\n1,2,45294.25\n", "line 2: .*spreadsheet's day.*--time-unit"),
        ("source,target\n1,2,5\n2,3,4\n3,1,7\n", 'line 2: "5" lies beyond'),
        ("1\n2\n", "line 1: there is only one column"),
        ("source,target\n\n1,2\n3,\n", "line 4: the target is missing"),
        (",2\n3,4\n5,6\n", "line 1: the source is missing"),
        (",2,1700000000\n3,4,1700000000\n", "line 1: the source is missing"),
        ("ann,\nbob,cat\ncat,dan\n", "line 1: the target is missing"),
        ("1 2 5\n1 5\n2 3 5\n", "line 2: there are fewer than 3"),
        ('source,target,note\n1,2,"a\nb"\n,2,c\n', "line 4: the source is missing"),
        ('source,target,note\n1,2,"open\n2,3,x\n', "line 2: a quote is not closed"),
        ("source,target\nann,bob\nLee, Ann,bob\n", 'line 3: "bob" lies beyond'),
        ("source,target,time\n1,2,30/01/2020\n1,2,31/02/2020\n", 'line 3: "31/02/2020" is not a date'),
        ("source,target,time\n1,2,2020-01-01\n1,2,now\n", 'line 3: "now" is not a date'),
        ("source,target,time\n1,2,01/02/2020\n", "line 2: .*day-first or month-first.*--date-format"),
        ("source,target,time\n1,2,13/02/2020\n1,2,02/13/2020\n", "different orders"),
        ("source,target,time\n1,2,24/01/05\n1,2,24/01/06\n", "the day or the year"),
        ("source;target;weight\n1;2;1.200\n", "line 2: .*decimals or thousands"),
        ("source,target,weight\n1,2,1\n1,2,-1\n", "line 3: .*negative.*--min-weight"),
        ("source,target\n1.23457E+11,2\n", "line 2: .*rounded"),
        ("giver,taker\nann,bob\n", "line 1: .*header or a link"),
        ("x,y,z\n1,2,3\n", "--source"),
        ("node,0,1\nann,0.5,0.5\nbob,0.2,0.8\n", "--source"),
        ("target,time,weight\n1,2,3\n", "--source"),
        ("ann,knows,bob\nbob,knows,ann\n", "--source"),
        ("20 1 2\n40 2 3\n60 3 1\n80 1 3\n", "--source"),
        ("source,target,date,timestamp\n1,2,2024-01-01,5\n", "could be date or timestamp"),
        ("source,target,time\n1,2,2024-01-03 10:00 EST\n", "line 2: .*names a zone"),
        ('source,target,time\n1,2,"Jan 3, 2024 10:00 PM PST"\n', "line 2: .*names a zone"),
        ("source,target,time\n1,2,Wed Jan 3 10:00:00 CET 2024\n", "line 2: .*names a zone"),
        ("source,target,time\n1,2,2024-13-01 1:00 PM\n", "line 2: .*is not a date"),
        ('source,target,note\n1,2,"open\n2,3,"x"\n3,4,y\n', "line 2: a quote is not closed"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "not valid Matrix Market"),
        ("*Vertices 2\n*Arcs\n1 3\n", "line 3: .*from 1 to 2"),
        ("<graphml><graph>", "not valid GraphML"),
        ("<!DOCTYPE html><html>a b</html>", "HTML"),
        (bytes(range(256)), "binary"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (zipped(a="1 2", b="2 3"), "2 files"),
        (b"PAR1 and no more", "not valid Parquet"),
        (workbook(a=[[1, 2]], b=[[3, 4]]), "--sheet"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, contents, message):
    path = tmp_path / "mail.csv"
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    with pytest.raises(InputError, match=rf"mail\.csv.*{message}"):
        read_network(path)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Jan 3, 2024 10:00 PM GMT-8", "2024-01-04 06:00"),
        ("3 January 2024 22:00 UTC+5:30", "2024-01-03 16:30"),
        ("2024-01-03 22:00 GMT+10", "2024-01-03 12:00"),
        ("2024-01-03 22:00:00 UTC-08:00", "2024-01-04 06:00"),
        ("1/13/2024 12:30 a.m. -0800", "2024-01-13 08:30"),
        ("13.01.2024 13:30 PM", "2024-01-13 13:30"),
        ("2024/01/03 9 pm", "2024-01-03 21:00"),
        ("Wed, 3 Jan 2024 22:00:00 -0800 (PST)", "2024-01-04 06:00"),
        ("Wed, 03 Jan 2024 22:00:00 GMT", "2024-01-03 22:00"),
        ("Wed Jan 03 22:00:00 +0100 2024", "2024-01-03 21:00"),
        ("Wed Jan 3 22:00:00 UTC 2024", "2024-01-03 22:00"),
        ("Wed Jan 03 2024 22:00:00 GMT+0100 (Central European Standard Time)", "2024-01-03 21:00"),
    ],
)
def test_zones_and_twelve_hour_clocks(cell, expected):
    assert read(f'source,target,time\n1,2,"{cell}"\n').span[0] == pd.Timestamp(expected)


@pytest.mark.parametrize("cell", ["01/01/2024", "5.5.24", "12-12-2024 10:30", "3/3/2024 1:00 PM"])
def test_an_equal_day_and_month_prove_no_order(cell):
    network = read(f"source,target,time\n1,2,{cell}\n")
    assert network.notes.time_unit == "date" and network.span[0].day == network.span[0].month


def test_a_column_can_be_given_as_the_notes_name_it():
    notes = read("1 2 5\n2 3 5\n", source=1, target=0, weight=2).notes
    assert notes.columns == (("source", "column 1"), ("target", "column 0"), ("weight", "column 2"))
    assert rows("1 2 5\n2 3 5\n", **dict(notes.columns)) == [[2, 1, 5], [3, 2, 5]]


def test_a_folder_and_a_missing_file(tmp_path):
    for path, message in (tmp_path, "folder"), (tmp_path / "none.csv", r"none\.csv.*cannot be opened"):
        with pytest.raises(InputError, match=message):
            read_network(path)


def test_options_settle_what_was_asked():
    assert rows("x,y,z\n1,2,3\n", source="Z", target="0", weight=1) == [[3, 1, 2]]
    assert rows("giver,taker\nann,bob\n", header=True) == [["ann", "bob"]]
    assert len(rows("giver,taker\nann,bob\n", header=False)) == 2
    assert rows("source;target;weight\n1;2;1.200\n", decimal=",") == [[1, 2, 1200]]
    assert rows("source,target,time,weight\n1,2,?,?\n", time="none", weight="none") == [[1, 2]]
    assert rows("от:кому\nЯ:Ты\n".encode("cp1251"), encoding="cp1251", separator=":", header=True) == [["Я", "Ты"]]
    assert rows(workbook(a=[[1, 2]], b=[[3, 4]]), sheet="B") == [[3, 4]]
    with pytest.raises(InputError, match="column 2 or to the number of rows"):
        read("1 2 5\n", min_weight=2)


def test_notes_say_what_was_inferred_and_dropped():
    network = read(
        "# Undirected graph\nFrom,To,ts,tag\nbob,Bob,1700000000,x\n\nBob,bob,1700000001,y\nZ,Z,1700000002,z\n"
    )
    notes = network.notes
    assert notes.columns == (("source", "From"), ("target", "To"), ("time", "ts")) and notes.ignored_columns == ("tag",)
    assert (network.directed, notes.direction, notes.time_unit) == (False, "declared", "s")
    assert (notes.rows, notes.repeats, notes.self_loops, notes.blank_rows, notes.comment_rows) == (3, 1, 1, 1, 1)
    assert '"Bob" and "bob" look alike' in network.describe()


@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek])
def test_graph_files(write, kind):
    graph, stream = kind(), io.BytesIO()
    graph.add_weighted_edges_from([("Ann Lee", "Zoë", 2.0), ("Ann Lee", "Zoë", 3.0), ("007", "7", 1.0)])
    graph.add_node("alone")
    write(graph, stream)
    network = read(stream.getvalue(), min_weight=4)
    assert network.directed == graph.is_directed() and set(network.nodes) == set(graph)
    assert network.links.to_numpy().tolist() == [["Ann Lee", "Zoë", 5]]


def test_pajek_sections_and_matrix_market():
    assert rows("*Vertices 4\n*Edgeslist\n1 2 3\n*Arcs\n4 1\n") == [[1, 2], [1, 3], [2, 1], [3, 1], [4, 1]]
    assert rows('*vertices 2\n1 "a"\n2 "a"\n*matrix\n0 2\n0 0\n') == [[1, 2, 2]]
    symmetric = read("%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1")
    assert (list(symmetric.nodes), symmetric.directed, symmetric.pairs.tolist()) == ([1, 2, 3], False, [[0, 1]])
    with pytest.raises(InputError, match="declared undirected"):
        read("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", directed=False)


@pytest.mark.parametrize("seed", range(20))
def test_any_table_that_pandas_writes_reads_back(seed):
    random = np.random.default_rng(seed)
    names = ["007", "7", "NA", "Zoë", "#tag", "% x", "Lee, Ann", 'say "hi"', "a;b", "a|b", "source", "1.0", "null"]
    frame = pd.DataFrame(random.choice(names, (12, 2)), columns=["source", "target"])
    text = frame.to_csv(
        index=False,
        sep=random.choice(list(",;\t")),
        quoting=int(random.integers(2)),
        lineterminator=random.choice(["\n", "\r\n"]),
    )
    found = rows(text.encode(random.choice(["utf-8", "utf-16", "cp1252"])))
    assert sorted(map(tuple, found)) == sorted({(p, q) for p, q in frame.to_numpy() if p != q})


def test_a_damaged_file_is_read_or_refused_and_never_crashes():
    random = np.random.default_rng(0)
    samples = [CLEAN, "% sym\n1 2 1 5\n2 3 1 6\n", "1,2,31/01/2024\n2,3,1/2/2024\n", ",a,b\na,0,1\nb,1,0\n"]
    for trial in range(120):
        data = bytearray(samples[trial % len(samples)].encode())
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(data) + 1)
            data[at : at + random.choice([0, 1, 8])] = bytes(random.choice(list(b'\n,;" #0a\xff'), 1).tolist())
        with contextlib.suppress(InputError):
            network = read(bytes(data))
            assert network.notes.rows >= len(network.pairs)


@pytest.mark.parametrize("form", ["clean", "spaces", "blank rows", "comments", "long text", "trailing separators"])
def test_blocks_of_a_large_file_join_up(monkeypatch, form):
    monkeypatch.setattr(grids, "_BLOCK", 64)
    assert rows(FORMS[form]) == LINKS
    with pytest.raises(InputError, match="line 5: the target is missing"):
        read("source,target\n1,2\n\n# note\n3\n")
