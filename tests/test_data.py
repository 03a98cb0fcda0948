import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
from gensim.models import FastText, fasttext
from hypothesis import given
from hypothesis import strategies as st

from harness import run
from harness.config.datasets import DatasetEntry, Generator
from harness.data import loading, movielens, text
from harness.data.dataset import Attributes, Tables, prepare
from harness.data.sources import read_source
from harness.data.synthetic import GROUPS, generate
from harness.errors import InputError, MissingDataError
from tests.builders import from_rows, write_sweep

# Made-up rows in the two layouts, with the same content.
FILES = {
    "ml-1m": {
        "ratings.dat": "1::5::4::100\n1::20::2::101\n10::5::5::102\n2::7::1::103\n",
        "users.dat": "1::F::18::3::11111-2222\n2::M::56::3::11111\n10::M::18::4::33333\n",
        "movies.dat": '5::Café: "Rouge" (1901)::A|B\n7::Blue (1902)::B\n20::Blue (1902)::A\n',
    },
    "ml-100k": {
        "u.data": "1\t5\t4\t100\n1\t20\t2\t101\n10\t5\t5\t102\n2\t7\t1\t103\n",
        "u.user": "1|18|F|cook|11111\n2|70|M|cook|11111\n10|24|M|none|33333\n",
        "u.item": "".join(
            f"{row}||||0|{flags}{'|0' * 16}\n"
            for row, flags in [
                ('5|Café: "Rouge" (1901)', "1|1"),
                ("7|Blue (1902)", "0|1"),
                ("20|Blue (1902)", "1|0"),
            ]
        ),
    },
}


def unpack(folder, name, change=lambda content: content):
    (folder / name).mkdir(parents=True)
    for file, content in FILES[name].items():
        (folder / name / file).write_bytes(change(content).encode("latin-1"))
    return folder


def pack(folder, name):
    with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
        for file, content in FILES[name].items():
            archive.writestr(f"{name}/{file}", content.encode("latin-1"))
    return folder


def load(name, folder, **keys):
    return loading.load_dataset(DatasetEntry(name=name, **keys), folder)


@pytest.mark.parametrize("name", FILES)
def test_movielens_is_read_with_all_its_attributes(name, tmp_path):
    data = load(name, pack(tmp_path, name))
    users, items, rows = data.schema.users, data.schema.items, data.interactions
    assert (users.ids.tolist(), items.ids.tolist()) == (["1", "10", "2"], ["20", "5", "7"])
    assert np.column_stack([rows.user, rows.item, rows.rating, rows.time]).tolist() == [
        [0, 0, 2, 101],
        [0, 1, 4, 100],
        [1, 1, 5, 102],
        [2, 2, 1, 103],
    ]
    assert {field.name: field.values[:, 0].tolist() for field in users.attributes} == {
        "gender": [1, 2, 2],
        "age": [1, 1, 2],
        "occupation": [1, 2, 1],
        "zip": [1, 2, 1],
    }
    title, genres = items.attributes
    assert genres.values.tolist() == [[1, -1], [1, 2], [2, -1]]
    assert (title.values[0] == title.values[2]).all()
    assert (title.values[0] != title.values[1]).any()
    assert "this copy has 4 ratings" in data.notes[0]


@pytest.mark.parametrize("name", FILES)
def test_every_way_to_store_the_files_gives_the_same_data(name, tmp_path):
    def resaved(content):
        return "\r\n\r\n".join(reversed(content.splitlines()))

    unpack(tmp_path / "doubled" / name, name)
    folders = [
        pack(tmp_path, name),
        unpack(tmp_path / "plain", name),
        tmp_path / "plain" / name,
        tmp_path / "doubled",
        unpack(tmp_path / "windows", name, resaved),
    ]
    assert len({load(name, folder).fingerprint for folder in folders}) == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("::101", "", r"ratings\.dat.*Expected 4 columns"),
        ("::101", "::", r"ratings\.dat.*invalid value"),
        ("10::M", "2::M", r"users\.dat.*id 2 has two rows"),
    ],
)
def test_a_damaged_file_is_named(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load("ml-1m", unpack(tmp_path, "ml-1m", lambda content: content.replace(old, new)))


def test_an_incomplete_folder_or_a_broken_archive_is_named(tmp_path):
    (unpack(tmp_path, "ml-1m") / "ml-1m" / "users.dat").unlink()
    with pytest.raises(InputError, match=r"lacks users\.dat"):
        load("ml-1m", tmp_path)
    (tmp_path / "ml-100k.zip").write_text("<html>")
    with pytest.raises(InputError, match=r"Cannot read .*ml-100k\.zip"):
        load("ml-100k", tmp_path)


def test_data_are_prepared_once_and_again_when_the_cache_or_the_file_changes(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "prepare", lambda *given: calls.append(1) or prepare(*given))
    folder = unpack(tmp_path / "data", "ml-1m")
    first, second = load("ml-1m", folder), load("ml-1m", folder)
    assert len(calls) == 1
    assert (first.fingerprint, first.notes) == (second.fingerprint, second.notes)
    for one, other in zip(first.schema.items.fields, second.schema.items.fields, strict=True):
        assert (one.name, one.kind, one.size) == (other.name, other.kind, other.size)
        assert (one.values == other.values).all()

    (stored,) = (tmp_path / "cache" / "prepared").iterdir()
    stored.write_bytes(stored.read_bytes()[:500])
    again = load("ml-1m", folder)
    assert len(calls) == 2
    assert (
        again.schema.items.attributes[0].values == first.schema.items.attributes[0].values
    ).all()

    changed = unpack(tmp_path / "new", "ml-1m", lambda content: content.replace("Café", "Bar"))
    assert load("ml-1m", changed).fingerprint != first.fingerprint


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server for the folder that it gives, and the paths asked of it."""
    served, asked = tmp_path / "served", []
    served.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HARNESS_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HARNESS_DATA_DIR", raising=False)
        yield served, asked
        server.shutdown()


def test_a_download_is_checked_and_kept(mirror, tmp_path):
    served, asked = mirror
    md5 = hashlib.md5((pack(served, "ml-1m") / "ml-1m.zip").read_bytes()).hexdigest()
    with pytest.raises(MissingDataError, match="checksum is wrong"):
        read_source(movielens.ML_1M, None)
    assert not list((tmp_path / "cache" / "downloads").iterdir())
    download = replace(movielens.ML_1M.downloads[0], checksum=f"md5:{md5}")
    for _ in range(2):
        files = read_source(replace(movielens.ML_1M, downloads=(download,)), tmp_path)
        assert files["ratings.dat"].read().decode() == FILES["ml-1m"]["ratings.dat"]
    assert asked == ["/ml-1m.zip"] * 2


def test_a_failed_download_says_what_to_do(mirror, tmp_path, capsys):
    assert run.main(["depth", "--out", str(tmp_path / "run")]) == 2
    message = capsys.readouterr().err
    assert "HTTP status 404" in message
    assert "--data-dir" in message
    assert not (tmp_path / "run").exists()


def test_an_absent_optional_data_set_is_skipped_with_a_notice(mirror, tmp_path, capsys):
    sweep = write_sweep(tmp_path, datasets=["synthetic", {"name": "ml-1m", "optional": True}])
    assert run.main([str(sweep), "--dry-run"]) == 0
    assert "Skipping an optional data set. ml-1m" in capsys.readouterr().err


def test_word_vectors_can_come_from_a_file(tmp_path):
    path = tmp_path / "words.vec"
    path.write_text("2 2\nred 1 0\nblue 0 1\n")
    vectors = text.embed([["red"], ["blue", "unheard"], ["red", "blue"], ["unheard"]], path)
    size = 0.75**0.5
    np.testing.assert_allclose(vectors, [[size, -size], [-size, size], [0, 0], [0, 0]], atol=1e-6)
    folder = pack(tmp_path, "ml-1m")
    assert load("ml-1m", folder, word_vectors=path).fingerprint != load("ml-1m", folder).fingerprint
    path.write_text("not vectors")
    with pytest.raises(InputError, match="not a fastText"):
        text.embed([["red"]], path)


def test_ids_are_text_and_a_repeated_pair_keeps_its_latest_row():
    rows = [("007", "a", 9, 1), ("7", "a", 1, 2), ("007", "a", 3, 5)]
    data = from_rows(rows, ["user", "item", "time", "rating"])
    assert data.schema.users.ids.tolist() == ["007", "7"]
    assert data.interactions.rating.tolist() == [1, 2]
    assert data.notes[0].startswith("1 repeated")


def test_missing_attributes_share_the_unknown_row():
    table = pd.DataFrame({"city": ["x", None], "age": [None, 30], "tags": [[], ["t"]]}, ["a", "b"])
    users = Attributes(table, {"city": "categorical", "age": "numeric", "tags": "multi"})
    data = prepare(Tables(pd.DataFrame({"user": ["a", "b", "c"], "item": "i"}), users))
    found = [field.values[:, 0].tolist() for field in data.schema.users.attributes]
    assert found == [[1, 0, 0], [0, 1, 0], [0, 1, 0]]
    assert data.notes == ("1 users have no row of attributes, which count as unknown",)


@given(st.integers(1, 30), st.integers(2, 30), st.floats(0, 1), st.floats(0, 1), st.floats(0, 3))
def test_synthetic_data_have_exactly_the_size_asked_for(users, items, fill, signal, skew):
    size = users + int(fill * (users * items // 2 - users))
    spec = Generator(users=users, items=items, interactions=size, signal=signal, skew=skew)
    rows = generate(spec).interactions
    assert len(rows.drop_duplicates(["user", "item"])) == len(rows) == size
    assert rows["user"].nunique() == users
    assert rows["item"].between(0, items - 1).all()
    assert rows.equals(generate(spec).interactions)


def test_the_planted_pattern_is_in_the_crosses():
    tables = generate(Generator(signal=1, users=500, items=600, interactions=3000))
    rows = tables.interactions
    users, items = tables.users.table.loc[rows["user"]], tables.items.table.loc[rows["item"]]
    group = (users["region"] + users["plan"]).to_numpy() % GROUPS
    assert (group == (items["maker"] + items["line"]).to_numpy() % GROUPS).mean() > 0.999
    assert (users["region"].to_numpy() == items["maker"].to_numpy()).mean() < 0.25


@pytest.mark.parametrize(
    ("name", "sizes"), [("ml-100k", (943, 1682, 100_000)), ("ml-1m", (6040, 3706, 1_000_209))]
)
def test_real_movielens(name, sizes, real_data):
    data = load(name, real_data)
    users, items = data.schema.users, data.schema.items
    assert (len(users), len(items), len(data.interactions)) == sizes
    assert [field.size - 1 for field in users.attributes[:3]] == [2, 7, 21]
    assert items.attributes[1].size - 1 == 18
    assert data.notes == ()


def test_a_linked_file_keeps_the_name_that_tells_its_format(tmp_path):
    model = FastText([["red", "blue"]], vector_size=4, min_count=1, bucket=10, workers=1)
    fasttext.save_facebook_model(model, str(tmp_path / "blob"))
    (tmp_path / "words.bin").symlink_to(tmp_path / "blob")
    entry = DatasetEntry(name="synthetic", word_vectors="words.bin").relative_to(tmp_path)
    assert text.embed([["red"], ["blue"]], entry.word_vectors).shape == (2, 4)


def test_words_keep_their_combining_marks():
    assert text.tokenise("Ame\u0301lie, हिन्दी फ़िल्म (2_a)") == ["amélie", "हिन्दी", "फ़िल्म", "2_a"]
