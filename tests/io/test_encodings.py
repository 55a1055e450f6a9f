"""Unicode, code pages, and files that mix them."""

import io
import pickle
import sys
from types import SimpleNamespace

import cloudpickle
import pytest

from prepcli.data.errors import UsageError
from prepcli.data.settings import FileLayout
from prepcli.io import decoding
from prepcli.io.formats import open_table
from tests.io.reading_helpers import line_of, read, read_path, refusal, tiny_pieces

ASCII = "a,b\n" + "1,plain\n" * 20_000


def cities(names):
    return "n,city\n" + "".join(f"{at},{name}\n" for at, name in enumerate(names.split()))


@pytest.fixture
def short_look(monkeypatch):
    """Makes the end of a file of `ASCII`'s size lie far past what the encoding is chosen by."""
    monkeypatch.setattr(decoding, "_LOOK_BYTES", 1000)
    with tiny_pieces(4096):
        yield


@pytest.mark.parametrize(
    "cell", ["café", "£", "£138.00", "20°C", "O’Connor", "Größe", "€ 5 – “x”", "charset=ascii ñ"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_are_found(tmp_path, encoding, cell):
    with tiny_pieces(3):
        table = read(tmp_path, f"a,b\r\n1,{cell}\r\n".encode(encoding))
    assert (table.columns, table.rows, table.warnings) == (["a", "b"], [["1", cell]], "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(4))
def test_a_long_first_line_of_wide_characters(tmp_path, encoding, shift):
    name = "x" * shift + "😀東" * 2000
    assert read(tmp_path, f"\ufeff{name},b\n1,2\n".encode(encoding)).columns == [name, "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(tmp_path, encoding):
    assert read(tmp_path, (ASCII + "2,café\n").encode(encoding)).rows[-1] == ["2", "café"]


@pytest.mark.parametrize("tail", [b"2,caf\xe9\n", b"2,\xc3"])
def test_a_bad_byte_in_utf8_gives_its_line(tmp_path, tail):
    error = refusal(tmp_path, "a,b\n1,é\n".encode() + tail)
    assert (line_of(error), "encoding" in error.hint) == (3, True)


def test_utf16_without_a_mark_needs_the_option(tmp_path):
    data = "a,b\n1,2\n".encode("utf-16-le")
    assert "utf-16-le" in refusal(tmp_path, data).hint
    assert read(tmp_path, data, encoding="utf-16-le").rows == [["1", "2"]]


@pytest.mark.parametrize("encoding", ["klingon", "zlib", "rot13", ""])
def test_an_unknown_encoding(tmp_path, encoding):
    with pytest.raises(UsageError, match="no encoding"):
        read(tmp_path, "a\n1\n", encoding=encoding)


SCRIPTS = {
    "cp1251": "Самара Воронеж Краснодар Владивосток",
    "koi8-r": "Самара Воронеж Краснодар Владивосток",
    "cp1253": "Αθήνα Θεσσαλονίκη Πάτρα Ηράκλειο",
    "cp1255": "ירושלים חיפה אשדוד נתניה",
    "cp1256": "القاهرة دبي الرياض بغداد",
    "gbk": "女 北京 上海 广州 深圳",
    "cp932": "東京です さいたま市 つくば市 いわき市",
    "cp949": "서울특별시 부산광역시 대한민국",
}


@pytest.mark.parametrize("encoding", SCRIPTS)
def test_other_scripts_are_read(tmp_path, encoding):
    table = read(tmp_path, cities(SCRIPTS[encoding]).encode(encoding))
    assert table.column("city") == SCRIPTS[encoding].split()


@pytest.mark.parametrize(
    ("encoding", "names", "readings"),
    [
        ("cp1250", "Plzeň České Budějovice Přerov", ["Plzeò", "Plzeň", "windows-1250"]),
        ("cp1254", "Muğla Şanlıurfa Diyarbakır", ["Muðla", "Muğla", "windows-1254"]),
        ("mac-roman", "Genève Zürich Orléans Besançon", ["Genève", "mac-roman"]),
        ("cp1251", "М Ж", ["Ì"]),
    ],
)
def test_a_close_result_shows_both_readings(tmp_path, encoding, names, readings):
    data = cities(names).encode(encoding)
    error = refusal(tmp_path, data)
    assert [text for text in [*readings, "--encoding"] if text not in str(error)] == []
    assert line_of(error) == 2
    assert read(tmp_path, data, encoding=encoding).column("city") == names.split()


def test_bytes_that_fit_no_code_page(tmp_path):
    assert "encoding" in refusal(tmp_path, b"a,b\n1,\x81\x8d\n").hint


@pytest.mark.parametrize("later", ["naïve", "Москва", "東", "it’s", "😀"])
def test_one_early_byte_does_not_garble_later_utf8(tmp_path, short_look, later):
    first, last = b"1,caf\xe9\n", f"2,{later}\n".encode()
    assert line_of(refusal(tmp_path, b"a,b\n" + first + last)) == 2
    error = refusal(tmp_path, b"a,b\n" + first + ASCII[4:].encode() + last)
    assert (line_of(error), later in error.message) == (20_003, True)


def test_western_text_that_is_utf8_by_chance(tmp_path):
    names = "Genève Orléans Besançon Béziers Créteil NESTLÉ® Fuß–"
    assert read(tmp_path, cities(names).encode("cp1252")).column("city") == names.split()


def test_utf8_appended_to_another_script(tmp_path, short_look):
    text = cities(SCRIPTS["cp1251"]) + ASCII[4:]
    assert "mixes" in refusal(tmp_path, text.encode("cp1251") + "9,Новосибирск\n".encode()).message


def test_a_pipe_whose_first_letter_comes_late(monkeypatch, short_look):
    data = (ASCII + cities(SCRIPTS["cp1251"])[7:]).encode("cp1251")
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(data)))
    assert read_path("-").rows[-1] == ["3", "Владивосток"]


def test_the_code_page_comes_back_from_a_worker(tmp_path, short_look):
    def remote(work, feed):
        return (pickle.loads(pickle.dumps(work(item))) for item in pickle.loads(cloudpickle.dumps(feed)))

    (tmp_path / "t.csv").write_bytes((ASCII + cities(SCRIPTS["cp1251"])[7:]).encode("cp1251"))
    source = open_table(str(tmp_path / "t.csv"), FileLayout())
    assert source.code_page is None
    list(source.read(len, remote, source.columns))
    assert source.code_page == "cp1251"


def test_later_files_take_the_code_page_of_fit(project):
    project.fit("", cities(SCRIPTS["cp1251"]).encode("cp1251"))
    for encoding in ("cp1251", "utf-8", "utf-16"):
        assert project.apply(cities("Я").encode(encoding)).table["city"].to_list() == ["Я"]
    named = project.apply(cities("Я").encode("koi8-r"), "--encoding", "koi8-r")
    assert named.table["city"].to_list() == ["Я"]


def test_a_recipe_in_a_code_page(project):
    def fit(name, encoding, status):
        project.write("r.yaml", f"split: none\ncolumns:\n  {name}: [scale]\n".encode(encoding))
        return project.run(
            "fit", "r.yaml", project.write("t.csv", f"{name}\n1\n3\n"), "-o", "out", status=status
        )

    assert fit("Größe", "cp1252", 0).train["Größe"].to_list() == [-1, 1]
    assert "save it as UTF-8" in fit("wysokość_opłaty", "cp1250", 2).stderr
