"""A user's own interactions and attribute tables, in every format."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import harness
from harness.config.datasets import DatasetEntry, Generator
from harness.data import files
from harness.data.loading import load_dataset
from harness.data.synthetic import generate
from harness.errors import InputError
from tests.builders import TINY, run_without_ray, write_sweep

ORDERS = """user,item,rating,time
007,a1,4.5,2024-01-13
7,a1,3,2024-02-01
7,é2,1,2024-02-02
8,a3,2,2024-03-04
"""
PRODUCTS = """item,maker,price,tags
a1,Acme,1200.5,red|big
é2,"Bolt, Inc.",3,red
a3,Acme,,
"""
POSITIONS = {"columns": {"user": 0, "item": 1, "rating": 2, "time": 3}}
FIELDS = {"categorical": ["maker"], "numeric": ["price"], "multi": ["tags"]}


def load(folder, orders=ORDERS, products=None, fields=FIELDS, **keys):
    def place(name, content):
        if isinstance(content, pd.DataFrame):
            return content
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    if products is not None:
        keys["items"] = {"path": place("products", products), **fields}
    return load_dataset(DatasetEntry(name="shop", interactions=place("o'rders", orders), **keys))


def frame(text=ORDERS):
    return pd.read_csv(io.StringIO(text), dtype={"user": str})


def typed():
    return frame().assign(time=lambda f: pd.to_datetime(f["time"], utc=True).dt.tz_convert("CET"))


def dated(form):
    return (
        frame().assign(time=pd.to_datetime(frame()["time"]).dt.strftime(form)).to_csv(index=False)
    )


def listed():
    return frame(PRODUCTS).assign(tags=[["big", "red"], ["red"], []])


def test_what_is_read(tmp_path):
    data = load(tmp_path, products=PRODUCTS)
    assert data.schema.users.ids.tolist() == ["007", "7", "8"]
    assert data.interactions.rating.tolist() == [4.5, 3, 1, 2]
    assert data.interactions.time.tolist() == [1705104000, 1706745600, 1706832000, 1709510400]
    assert {field.name: field.values.tolist() for field in data.schema.items.attributes} == {
        "maker": [[1], [1], [2]],
        "price": [[2], [0], [1]],
        "tags": [[1, 2], [0, -1], [2, -1]],
    }
    assert data.notes == ("items: missing values count as unknown (price 1, tags 1)",)


FORMS = {
    "tabs": (ORDERS.replace(",", "\t"), {}),
    "decimal comma": ("sep=;\n" + ORDERS.replace(",", ";").replace("4.5", "4,5"), {}),
    "aligned": (ORDERS.replace(",", "   ").replace("\n", " \n "), {}),
    "no header": (ORDERS.split("\n", 1)[1].replace(",", "::"), POSITIONS),
    "other header": (ORDERS.replace("user,item", "who,what"), POSITIONS),
    "title": ("Orders\nExported, 2024\n\n" + ORDERS.replace("\n", "\r\n,,,\r\n \r\n"), {}),
    "trailing separator": (ORDERS.replace("\n", ",\n").replace("time,", "time"), {}),
    "quoted": ('"' + ORDERS.strip().replace(",", '", "').replace("\n", '"\r"') + '"', {}),
    "recbole": (ORDERS.replace("user,item", "user_id:token,item_id:token").replace(",", "\t"), {}),
    "utf-16": (ORDERS.encode("utf-16"), {"encoding": "utf-16"}),
    "decomposed": (ORDERS.replace("é", "e\u0301"), {}),
    "gzip": (gzip.compress(ORDERS.encode()), {}),
    "json lines": (frame().to_json(orient="records", lines=True), {}),
    "parquet": (typed().to_parquet(), {}),
    "frame": (typed().astype({"item": "category"}).set_index("user"), {}),
    "objects": (frame().assign(user=["007", 7, 7.0, 8]), {}),
    "day first": (dated("%d/%m/%Y"), {}),
    "month first": (dated("%m/%d/%Y %I:%M %p"), {}),
    "month name": (dated("%b %d, %Y"), {}),
    "own format": (dated("%d%m%Y"), {"time_format": "%d%m%Y"}),
    "offset": (dated("%Y-%m-%dT05:30+05:30"), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_data(form, tmp_path):
    content, keys = FORMS[form]
    assert load(tmp_path, content, **keys).fingerprint == load(tmp_path).fingerprint


@pytest.mark.parametrize(
    "products",
    [
        PRODUCTS.upper().replace("A1", "a1").replace("É2", "é2").replace("A3", "a3"),
        PRODUCTS.replace("1200.5", '"1,200.5"').replace("|", "; ").replace(",,", ",N/A,NULL"),
        PRODUCTS + "a3,Acme,,\nz,Other,x,\n",
        listed(),
        listed().to_csv(),
        listed().to_parquet(),
        listed().to_json(orient="records", lines=True),
    ],
    ids=range(7),
)
def test_every_form_gives_the_same_attributes(products, tmp_path):
    expected = load(tmp_path, products=PRODUCTS).fingerprint
    assert load(tmp_path, products=products).fingerprint == expected


def test_a_value_that_is_a_usual_name_makes_no_header(tmp_path):
    data = load(tmp_path, products="a1,toy\na3,book\né2,toy\n", fields={"id": 0, "categorical": 1})
    assert data.schema.items.attributes[0].values.tolist() == [[2], [1], [2]]


def test_what_is_left_out_is_counted(tmp_path):
    orders = ORDERS + "7,a1,5,2024-05-05\n,a1,1,2024-01-01\n9,a1,NA,2024-01-01\n9,a4,1,2024-01-01\n"
    data = load(tmp_path, orders, PRODUCTS.replace("a3", "z"), drop_missing_ids=True)
    assert data.interactions.rating.tolist() == [4.5, 5, 1, 2, 1]
    assert data.notes == (
        "interactions: 1 rows with no user are dropped (the first is line 7)",
        "interactions: 1 rows with no rating are dropped (the first is line 8)",
        "items: 1 rows are of items with no interactions, and are not used",
        "1 repeated user-item pairs count once",
        "2 items have no row of attributes, which count as unknown",
    )


def test_filters_go_on_until_no_one_is_short(tmp_path):
    core = "user,item,rating\n1,a,5\n1,b,4\n2,a,4\n2,b,5\n"
    data = load(tmp_path, core + "3,b,5\n3,c,5\n4,c,5\n4,a,3\n", min_rating=4, min_interactions=2)
    assert data.fingerprint == load(tmp_path, core).fingerprint
    assert data.notes == (
        "min_rating drops 1 rows rated under 4",
        "min_interactions drops 3 rows, 2 users and 1 items",
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"orders": "Title\n\n" + ORDERS.replace(",3,", ",inf,")},
            "line 5, column 'rating': 'inf'",
        ),
        ({"orders": ORDERS.replace("007", '"0\n07"').replace(",2,", ",x,")}, "line 6, column 'r"),
        ({"orders": ORDERS.replace(",3,", ",3,5,")}, "line 3: expected 4 columns"),
        ({"orders": ORDERS.replace("2024-02-02", "2024-02-30")}, "line 4, column 'time'"),
        ({"orders": dated("%d/%m/%Y").replace("13/", "12/")}, "two ways. Set time_format"),
        ({"orders": 'user,item,rating\n1,a,"1,234"\n'}, "Set decimal"),
        ({"orders": ORDERS.replace("a3", "9.78031E+12")}, "line 5, column 'item'.*lost digits"),
        ({"orders": ORDERS.split("\n", 1)[1]}, "lacks a header with user and item"),
        ({"orders": ORDERS.replace("rating", "date")}, r"found \['date', 'time'\]"),
        ({"orders": "user,item\n1,a\nuser,item\n"}, "line 3.*repeats the header"),
        ({"orders": "Export,2024\nwho,what\n1,2\n"}, "line 2.*a header below a title"),
        ({"orders": '{"user": "\\ud83d", "item": 1}'}, "line 1.*half of a character"),
        ({"orders": "user,item\n"}, "no rows"),
        ({"orders": "user,item\n1,a\n1.0,b\n"}, "line 3.*also written without its decimals"),
        ({"orders": pd.DataFrame({"user": [1.2345678901234568e17], "item": 1})}, "lost digits"),
        ({"orders": '{"user": 1, "item": ' + "[" * 100_000}, "limit of nesting"),
        ({"orders": "1 2\n3 4 5\n6 7 8\n", "columns": {"user": 0, "item": 1}}, "line 1: exp"),
        ({"products": PRODUCTS.replace(",3,", ",€3,").replace("1200.5", "$9")}, "'€3' is not a n"),
        ({"orders": ORDERS.encode("utf-16-le")}, "not UTF-8 text.*encoding: utf-16"),
        ({"orders": gzip.compress(ORDERS.encode())[:30]}, "Cannot unpack"),
        ({"orders": frame().to_parquet()[:50]}, "not a sound Parquet file"),
        ({"orders": '{"user": 1, "item": 2}\n\n{"user": 1,\n'}, "line 3: expected one JSON"),
        ({"orders": frame().assign(rating=[1, 2, "x", 3])}, "DataFrame, row 2, column 'rating'"),
        ({"columns": {"user": "client", "item": "item"}}, "'client' for the user, but its col"),
        ({"columns": {"user": 0, "item": 4}}, "no column 4"),
        ({"min_interactions": 3}, "no rows left"),
        (
            {"products": PRODUCTS.replace("red|", '"red|').replace('"Bolt, Inc."', "B")},
            "line 2: a q",
        ),
        ({"products": PRODUCTS.replace(",3,", ",3 each,")}, "products, line 3, column 'price'"),
        ({"products": PRODUCTS + "a1,Other,1,\n"}, "line 5, column 'item'.*other values"),
        ({"products": "item,maker,price,tags\nA1,x,1,y\n"}, "none of the interactions' items"),
        ({"products": PRODUCTS, "fields": {}}, "list the columns to use"),
    ],
)
def test_a_fault_is_named(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, **keys)


@pytest.mark.parametrize(
    "orders", [ORDERS, *(FORMS[f][0] for f in ("gzip", "parquet", "frame"))], ids=range(4)
)
def test_a_table_over_the_limit_is_refused(orders, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="over the limit of 3 rows"):
        load(tmp_path, orders)


def test_a_file_may_be_inside_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "shop.zip", "w") as archive:
        archive.writestr("2024/orders.csv", ORDERS)
    inside = DatasetEntry(name="shop", interactions=tmp_path / "shop.zip/2024/orders.csv")
    assert load_dataset(inside).fingerprint == load(tmp_path).fingerprint
    with pytest.raises(InputError, match=r"Name one of its files: shop\.zip/2024/orders\.csv"):
        load_dataset(DatasetEntry(name="shop", interactions=tmp_path / "shop.zip"))


def test_a_frame_runs_and_its_rows_stay_out_of_the_manifest(tmp_path):
    rows = generate(Generator(**TINY)).interactions
    rows["user"] = "private" + rows["user"].astype(str)
    overrides = {"datasets": [{"name": "shop", "interactions": rows}], "models": ["popularity"]}
    run_without_ray(write_sweep(tmp_path), tmp_path / "run", overrides)
    assert harness.load_results(tmp_path / "run")["status"].tolist() == ["ok", "ok"]
    manifest = (tmp_path / "run" / "manifest.json").read_text()
    assert "<DataFrame of 600 rows>" in manifest
    assert "private" not in manifest


def test_recbole_files_give_the_results_of_the_built_in_ml_100k(real_data, tmp_path):
    if not (archive := real_data / "other" / "recbole-ml-100k.zip").exists():
        pytest.skip(f"there is no {archive}")
    keys = {"interactions": "inter", "users": "user", "items": "item"}
    entry = {"name": "recbole", **{k: str(archive / f"ml-100k.{end}") for k, end in keys.items()}}
    sweep = write_sweep(tmp_path, datasets=[entry, "ml-100k"], models=["popularity"], repeats=1)
    run = run_without_ray(sweep, tmp_path / "run")
    own, built_in = (run.folder.read_fit(fit.id).arrays for fit in run.plan.fits)
    np.testing.assert_equal(own, built_in)
    fields = run.plan.datasets["recbole"].schema.items.attributes
    assert [(field.name, field.kind) for field in fields][1:] == [
        ("release_year", "categorical"),
        ("class", "multi"),
    ]


def pairs(data):
    rows, schema = data.interactions, data.schema
    return sorted(schema.users.ids[rows.user] + " " + schema.items.ids[rows.item])


@pytest.mark.parametrize(
    "orders",
    [
        "1 10 11\n\n2 12\n3\n",
        "1\t10,11\r\n2\t12\r\n",
        "1: 10, 11\n2: 12\n",
        "user items\n1 10 11\n2 12\n",
        "uid item1 item2\n1 10 11\n2 12\n",
        'user_id,item_ids\n1,"[10, 11]"\n2,[12]\n',
        "1\t10 11\t5 4\n2\t12\t3\n",
        '{"user": 1, "items": [10, 11]}\n{"user": 2, "items": [12]}\n',
        pd.DataFrame({"user": [1, 2], "items": [[10, 11], [12]]}),
    ],
    ids=range(9),
)
def test_every_form_of_lists(orders, tmp_path):
    assert pairs(load(tmp_path, orders, layout="lists")) == ["1 10", "1 11", "2 12"]


@pytest.mark.parametrize(
    ("line", "separator", "user"),
    [
        ("Ann Lee\t4\t5", "\t", "Ann Lee"),
        ("ann 4,5", " ", "ann"),
        ("1:4,5", ":", "1"),
        ("1::4::5", "::", "1"),
    ],
)
def test_where_the_user_ends_is_not_guessed(line, separator, user, tmp_path):
    with pytest.raises(InputError, match="not clear where the user ends"):
        load(tmp_path, line, layout="lists")
    data = load(tmp_path, line, layout="lists", separator=separator)
    assert pairs(data) == [f"{user} 4", f"{user} 5"]


def test_a_comment_is_no_user(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*'#' starts a comment"):
        load(tmp_path, "1 10 11\n# from 2024\n2 12\n", layout="lists")


def test_ratings_and_times_may_be_lists_too(tmp_path):
    orders = (
        'user_id,sequence_item_ids,sequence_ratings,sequence_timestamps\n1,"b,a","4,2.5","7,9"\n'
    )
    rows = load(tmp_path, orders, layout="lists").interactions
    assert (rows.rating.tolist(), rows.time.tolist()) == ([2.5, 4], [9, 7])
    with pytest.raises(InputError, match=r"line 2.*'7' does not have a value for each item"):
        load(tmp_path, orders.replace("7,9", "7"), layout="lists")


@pytest.mark.parametrize(
    "header",
    [
        "review_id,user_id,business_id,stars,date",
        "event,visitorid,itemid,transactionid,timestamp",
        "asin,user_id,parent_asin,rating,timestamp",
    ],
    ids=["Yelp", "RetailRocket", "Amazon"],
)
def test_usual_names(header, tmp_path):
    data = load(tmp_path, f"{header}\nx,u,i,4,99\n")
    assert (pairs(data), data.interactions.time.tolist()) == (["u i"], [99])


def test_the_item_is_the_column_that_the_item_table_is_keyed_by(tmp_path):
    orders, fields = "user,asin,parent_asin\nu,a,p\n", {"categorical": "maker"}
    assert pairs(load(tmp_path, orders, "asin,maker\na,x\n", fields)) == ["u a"]


def test_a_first_row_of_0_1_2(tmp_path):
    first_two = {"columns": {"user": 0, "item": 1}}
    assert pairs(load(tmp_path, "0 1\n0 5\n", **first_two)) == ["0 1", "0 5"]
    with pytest.raises(InputError, match="may number the columns, or be a row"):
        load(tmp_path, "0,1,2\n0,5,3\n", **first_two)
    with pytest.raises(InputError, match="may be the column named 0, or the one at that position"):
        load(tmp_path, ",0,1\n0,7,5\n", **first_two)
    assert pairs(load(tmp_path, ",0,1\n0,7,5\n", columns={"user": "0", "item": "1"})) == ["7 5"]


def test_a_word_among_numbered_ids_is_a_missing_id(tmp_path):
    orders = "user,item\n1,a\nNULL,b\n2,null\n"
    assert pairs(load(tmp_path, orders, drop_missing_ids=True)) == ["1 a", "2 null"]


def test_words_for_a_missing_value_leave_ids_alone(tmp_path):
    orders = "user,item,rating\n99,a,5\n1,a,99.0\n2,a,—\n3,a,--\n4,a,199\n"
    assert pairs(load(tmp_path, orders, missing=[99])) == ["4 a", "99 a"]


def test_a_column_of_mostly_zeros_keeps_its_other_values_apart(tmp_path):
    rows = pd.DataFrame({"user": 1, "item": range(20), "price": [5] + [0] * 19})
    (price,) = load(tmp_path, rows, rows, {"numeric": "price"}).schema.items.attributes
    assert price.values[:, 0].tolist() == [2] + [1] * 19


def test_titles_are_kept_as_written_and_are_not_fingerprinted(tmp_path):
    titled = frame(PRODUCTS).assign(Title=["The ONE", None, "Three"])
    data = load(tmp_path, products=titled)
    assert data.titles.tolist() == ["The ONE", "Three", None]
    assert data.fingerprint == load(tmp_path, products=PRODUCTS).fingerprint


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_BYTES", "GB, unpacked"), ("MAX_LINE", "MB in one line")],
)
def test_a_packed_file_is_held_to_the_limits(limit, message, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 64)
    monkeypatch.setattr(files, limit, 100)
    with pytest.raises(InputError, match=f"over the limit of .* {message}"):
        load(tmp_path, gzip.compress(b"user,item\n" + b"1,a\n" * 200 + b"2," + b"b" * 999))
