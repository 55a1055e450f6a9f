import json
import os

import numpy as np
import pytest

from prepcli.steps import image
from tests.conformance.table import make_table

Image = pytest.importorskip("PIL.Image")

COLOURS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 10


def write_towns(folder):
    (folder / "photos").mkdir(exist_ok=True)
    for number, town in enumerate(sorted(set(make_table()["town"]))):
        name = os.fsdecode(town.encode())  # UTF-8, whatever the locale.
        Image.fromarray(COLOURS + number).save(folder / "photos" / name, "PNG")


@pytest.fixture
def photos(project):
    (folder := project.folder / "photos").mkdir()
    Image.fromarray(COLOURS).save(folder / "a.png")
    return folder


def pixels(project, name, options="size: [2, 3]"):
    return list(
        project.fit(f"columns: {{f: [image: {{root: photos, {options}}}]}}", {"f": [name]}).train.row(0)
    )


def test_pixels_go_row_by_row_with_their_channels(project, photos):
    assert pixels(project, "a.png") == COLOURS.ravel().tolist()
    gray = COLOURS @ [0.299, 0.587, 0.114]
    assert pixels(project, "a.png", "size: [2, 3], gray: true") == pytest.approx(gray.ravel(), abs=0.5)


def test_crop_keeps_the_middle_and_none_keeps_all(project, photos):
    Image.fromarray(np.uint8([[0] * 40 + [200] * 20 + [0] * 40] * 4)).save(photos / "wide.png")
    assert pixels(project, "wide.png", "size: [1, 1], gray: true") == [200]
    assert pixels(project, "wide.png", "size: [1, 1], gray: true, crop: none")[0] < 100


@pytest.mark.parametrize("name", ["turned.png", "turned.tiff"])
def test_exif_turns_it_upright(project, photos, name):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be shown, it is turned clockwise.
    Image.fromarray(np.rot90(COLOURS)).save(photos / name, exif=exif)
    assert pixels(project, name) == COLOURS.ravel().tolist()


def test_alpha_palettes_and_16_bits(project, photos):
    Image.fromarray(np.uint8([[[9, 9, 9, 0], [0, 0, 0, 51], [7, 7, 7, 255]]])).save(photos / "alpha.png")
    palette = Image.fromarray(np.uint8([[0, 1, 2]]))
    palette.putpalette([9, 9, 9, 204, 204, 204, 7, 7, 7])
    palette.save(photos / "palette.gif", transparency=0)
    for name in ("deep.png", "deep.tiff", "deep.pgm"):
        Image.fromarray(np.uint16([[255, 204, 7]]) * 257).save(photos / name)
    names = ["alpha.png", "palette.gif", "deep.png", "deep.tiff", "deep.pgm"]
    fitted = project.fit("columns: {f: [image: {root: photos, size: [1, 3], gray: true}]}", {"f": names})
    assert fitted.train.rows() == [(255, 204, 7)] * 5


def test_a_name_is_taken_as_it_is_and_a_missing_one_stays_missing(project, photos):
    (photos / "a.png").rename(photos / (name := "cafe\u0301  1\u202fpm.png"))
    fitted = project.fit(
        "columns: {f: [image: {root: photos, size: [2, 3]}]}", {"k": [1, 2], "f": [name, None]}
    )
    assert fitted.train["f_1"].to_list() == [10, None]


def test_bad_files_are_bad_values_with_their_lines(project, photos, monkeypatch):
    pixels(project, "a.png")
    monkeypatch.setattr(image, "MAX_IMAGE_PIXELS", 99)
    Image.new("L", (10, 10)).save(photos / "large.png")
    Image.new("F", (2, 2)).save(photos / "floats.tiff")
    Image.fromarray(COLOURS).save(outside := project.folder / "photos2.png")
    (photos / "cut.png").write_bytes(outside.read_bytes()[:45])
    (photos / "link.png").symlink_to(outside)
    (project.folder / "other").mkdir()
    Image.fromarray(COLOURS).save(project.folder / "other/b.png")
    (photos / "up").symlink_to(project.folder / "other")
    os.mkfifo(photos / "pipe.png")
    reasons = {
        "is outside": ["../photos2.png", str(outside), "link.png", "up/b.png"],
        "is not a file": ["absent.png", "pipe.png", ".", "x" * 5000],
        "cannot be read": ["cut.png"],
        "more than": ["large.png"],
        "32-bit": ["floats.tiff"],
    }
    for reason, names in reasons.items():
        for name in names:
            stderr = project.apply({"f": ["a.png", name]}, status=1).stderr
            assert reason in stderr and "new.csv:3" in stderr, name
    applied = project.apply({"f": ["a.png", "link.png"]}, "--on-bad-value", "missing", "--max-bad", "1")
    assert applied.table["f_1"].to_list() == [10, None]


def test_pillow_adds_no_warning_of_its_own_to_a_large_image(project, photos, monkeypatch, recwarn):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 99)
    monkeypatch.setattr(image, "MAX_IMAGE_PIXELS", 99)
    Image.new("L", (10, 10)).save(photos / "large.png")
    fitted = project.fit("columns: {f: [image: {root: photos}]}", "f\nlarge.png\n", status=1)
    assert "more than" in fitted.stderr and "bomb" not in fitted.stderr
    assert not [each for each in recwarn if each.category is Image.DecompressionBombWarning]


def test_root_is_relative_to_the_recipe_and_then_to_the_state(project, photos):
    recipe = project.write("recipes/r.yaml", "split: none\ncolumns: {f: [image: {root: ../photos}, pca: 1]}")
    Image.fromarray(COLOURS[::-1]).save(photos / "b.png")
    project.run("fit", recipe, project.write("d.csv", "f\na.png\nb.png\n"), "-o", "deep/er")
    state = json.loads((project.folder / "deep/er/state.json").read_text())
    assert state["steps"][0]["options"]["root"] == "../../photos"
    photos.rename(project.folder / "moved")
    assert "there is no folder" in project.run("apply", "deep/er", "d.csv", "-o", "o.csv", status=2).stderr


def test_augment_mirrors_colour_pixels_whole(project, photos):
    recipe = "columns: {f: [image: {root: photos, size: [2, 3]}]}\n"
    recipe += "finish: [augment: {copies: 20, flip: true, image: %s}]"
    rows = project.fit(recipe % "[2, 3, 3]", "f\na.png\n").train.rows()
    assert set(rows) == {tuple(each.ravel().tolist()) for each in (COLOURS, COLOURS[:, ::-1])}
    assert "`image: [2, 3, 3]`" in project.fit(recipe % "[2, 3]", "f\na.png\n", status=2).stderr
