import numpy as np
import pytest
import tensorflow as tf
from tfc_hyperprior import Hyperprior


def test_images_that_would_come_back_wrong_are_refused():
    model = Hyperprior(filters=2)
    model.make_tables()
    for images, cause in [
        (np.full((1, 16, 16, 3), 200, np.uint8), "values must be from 0 to 1"),
        (np.zeros((1, 16, 20, 3), np.float32), "sides must be multiples of 16"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
            model.compress(images)
