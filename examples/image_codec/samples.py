"""Photos that come with scikit-image: enough to try training, and too few for a good codec."""

from pathlib import Path

import skimage

NAMES = "camera chelsea coffee grass ihc motorcycle_left motorcycle_right astronaut"
PHOTOS = [Path(skimage.__file__).parent / f"data/{name}.png" for name in NAMES.split()]
ASTRONAUT = PHOTOS[-1]
