"""The photo page in headless Chromium. `make test-lite-browser` builds what this needs."""

import functools
import http.server
import io
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from harness import DATA
from lossless_photo import PhotoCodec
from PIL import Image
from playwright.sync_api import expect, sync_playwright

BUILD = Path(__file__).parents[3] / "build"
PHOTO = skimage.data.astronaut()


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    site = shutil.copytree(BUILD / "lite/js", tmp_path_factory.mktemp("site"), dirs_exist_ok=True)
    shutil.copy(BUILD / "photo.te", site / "example")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        sync_playwright() as driver,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 720, "height": 720})
        page.goto(f"http://127.0.0.1:{server.server_port}/example/photo.html")
        wait_for(page, "photo.te: ")
        yield page
        server.shutdown()


def wait_for(page, text):
    expect(page.get_by_role("status")).to_contain_text(text, timeout=60_000)


def pick(page, name, data):
    page.set_input_files("input", {"name": name, "mimeType": "", "buffer": data})
    wait_for(page, f"{name}: ")


def on_screen(page):
    return np.asarray(Image.open(io.BytesIO(page.locator("canvas").screenshot())).convert("RGB"))


def test_it_shows_every_pixel_of_the_photo_that_make_run_coded(page):
    page.screenshot(path=BUILD / "lite/photo-page.png")
    np.testing.assert_array_equal(on_screen(page), PHOTO)


@pytest.mark.parametrize(("mode", "channels"), [("L", [0]), ("LA", [0, 1]), ("RGBA", [0, 1, 2, 0])])
def test_it_shows_a_picked_file_of_any_kind(page, mode, channels):
    pixels = PHOTO[100:131, 200:245, channels]
    if "A" in mode:
        pixels[..., -1] = np.where(pixels[..., -1] > 200, 255, 0)
    pick(page, f"{mode}.te", PhotoCodec().compress(pixels).numpy())
    image = Image.frombytes(mode, (45, 31), pixels.tobytes()).convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    np.testing.assert_array_equal(on_screen(page), on_white.convert("RGB"))


@pytest.mark.parametrize(
    ("name", "stored", "shown"),
    [("adobe-rgb", [100, 170, 80], [33, 171, 72]), ("linear-grey", [51], [124] * 3)],
)
def test_it_applies_the_colour_profile(page, name, stored, shown):
    profile = tf.constant((DATA / f"photos/{name}.icc").read_bytes())
    pixels = np.tile(np.uint8(stored), (31, 45, 1))
    pick(page, f"{name}.te", PhotoCodec().compress(pixels, profile).numpy())
    np.testing.assert_allclose(on_screen(page), np.tile(shown, (31, 45, 1)), atol=2)


def test_a_damaged_file_gets_a_message_and_no_picture(page):
    pick(page, "<b>cut.te", (BUILD / "photo.te").read_bytes()[:-1])
    wait_for(page, "Cannot show <b>cut.te: ")
    expect(page.locator("canvas")).to_be_hidden()
