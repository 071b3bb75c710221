"""A mean-scale hyperprior in PyTorch, laid out as CompressAI's, that writes files through `tel`.

    python examples/torch_hyperprior.py [--steps N] [PHOTO ...]

It trains for a moment and codes each photo. Then it decodes with other kernels, whose results
differ in their last bits as another machine's would.
"""

import argparse
import copy
import itertools
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage import data as sample_photos
from torch import Tensor, nn

import tf_entropy_lite as tel

STRIDE = 64
SIZE = struct.Struct("<HH")  # Of z.
GAUSSIAN = tel.Conditional("gaussian")


def network(*widths: int, up: bool = False) -> nn.Sequential:
    """Each layer halves the size, or doubles it."""
    layers: list[nn.Module] = []
    for a, b in itertools.pairwise(widths):
        convolution = nn.ConvTranspose2d(a, b, 5, 2, 2, 1) if up else nn.Conv2d(a, b, 5, 2, 2)
        layers += [convolution, nn.LeakyReLU()]
    return nn.Sequential(*layers[:-1])


class LearnedPrior(nn.Module):
    """A mixture of three logistics for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.parts = nn.Parameter(0.1 * torch.randn(3, channels, 3))

    def forward(self, z: Tensor) -> Tensor:
        """The mass of the bin around each value."""
        loc, log_scale, logits = self.parts[:, :, None, None]
        below = [torch.sigmoid((z[..., None] + h - loc) / log_scale.exp()) for h in (-0.5, 0.5)]
        return ((below[1] - below[0]) * logits.softmax(-1)).sum(-1)

    @torch.no_grad()
    def coder(self, reach: int = 40) -> tel.Bottleneck:
        """Make it once, and pickle it with the weights: another machine's masses would differ."""
        loc, _, logits = self.parts[:, :, None, None]
        centre = (loc * logits.softmax(-1)).sum(-1)  # [channels, 1, 1]
        masses = self(centre + torch.arange(-reach, reach + 1)).clamp(min=0)
        return tel.Bottleneck(tel.Tables.from_pmf(masses, offsets=-reach), centre)


class Hyperprior(nn.Module):
    def __init__(self, n: int = 48, m: int = 96) -> None:
        super().__init__()
        self.g_a, self.g_s = network(3, n, n, n, m), network(m, n, n, n, 3, up=True)
        self.h_a, self.h_s = network(m, n, n), network(n, m, 2 * m, up=True)
        self.prior = LearnedPrior(n)

    def analyse(self, x: Tensor) -> Tensor:
        return 32 * self.g_a(x - 0.5)  # Large enough to outlast rounding from the first step on.

    def synthesise(self, y_hat: Tensor) -> Tensor:
        return self.g_s(y_hat / 4) + 0.5

    def scales_and_means(self, z_hat: Tensor) -> tuple[Tensor, Tensor]:
        raw, means = self.h_s(z_hat).chunk(2, 1)
        return nn.functional.softplus(raw) + 0.11, means

    def loss(self, x: Tensor) -> Tensor:
        y = self.analyse(x)
        y_hat, z_hat = (t + torch.rand_like(t) - 0.5 for t in (y, self.h_a(y)))
        scales, means = self.scales_and_means(z_hat)
        below = [torch.special.ndtr((h - (y_hat - means).abs()) / scales) for h in (-0.5, 0.5)]
        bits = sum(-(p + 1e-9).log2().sum() for p in (below[1] - below[0], self.prior(z_hat)))
        return bits / x[:, 0].numel() + 600 * (self.synthesise(y_hat) - x).square().mean()

    @torch.no_grad()
    def compress(self, x: Tensor, bottleneck: tel.Bottleneck) -> tuple[bytes, Tensor]:
        """Returns the file, and the latents that a decoder will have."""
        y = self.analyse(x)
        z_hat, encoder = bottleneck.put(tel.StepEncoder(), self.h_a(y))
        y_hat, encoder = GAUSSIAN.put(encoder, y, *self.scales_and_means(torch.from_numpy(z_hat)))
        return SIZE.pack(*z_hat.shape[2:]) + encoder.finish(), torch.from_numpy(y_hat)

    @torch.no_grad()
    def decompress(self, file: bytes, bottleneck: tel.Bottleneck) -> Tensor:
        """Returns the latents."""
        decoder = tel.StepDecoder(file[SIZE.size :])
        z_hat, decoder = bottleneck.get(decoder, shape=(1, None, *SIZE.unpack_from(file)))
        y_hat, decoder = GAUSSIAN.get(decoder, *self.scales_and_means(torch.from_numpy(z_hat)))
        decoder.finish()
        return torch.from_numpy(y_hat)


def as_tensor(pixels: np.ndarray) -> Tensor:
    """A batch of one, channels first, cropped to whole strides."""
    height, width = (size - size % STRIDE for size in pixels.shape[:2])
    if height == 0 or width == 0:
        raise SystemExit(f"a photo must have at least {STRIDE} pixels on each side")
    return torch.tensor(pixels[:height, :width]).permute(2, 0, 1)[None].contiguous() / 255


def train(photos: Sequence[Tensor], steps: int) -> Hyperprior:
    torch.manual_seed(0)
    random, model = np.random.default_rng(0), Hyperprior()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 1e-3 * (1 - step / steps)
        crops = []
        for photo in (photos[i] for i in random.integers(len(photos), size=8)):
            top, left = (random.integers(size - STRIDE + 1) for size in photo.shape[2:])
            crops.append(photo[..., top : top + STRIDE, left : left + STRIDE])
        optimizer.zero_grad()
        model.loss(torch.cat(crops)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    model.requires_grad_(False)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", nargs="*", type=Path, metavar="PHOTO")
    parser.add_argument("--steps", type=int, default=300, help="of training")
    options = parser.parse_args()
    given = [np.asarray(Image.open(path).convert("RGB")) for path in options.photos]
    photos = [as_tensor(pixels) for pixels in given or [sample_photos.astronaut()]]
    model = train(photos, options.steps)
    bottleneck = model.prior.coder()
    channels_last = copy.deepcopy(model).to(memory_format=torch.channels_last)

    for name, x in zip(options.photos or ["astronaut"], photos, strict=True):
        file, y_hat = model.compress(x, bottleneck)
        decoded = [channels_last.decompress(file, bottleneck)]
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            decoded.append(model.decompress(file, bottleneck))
        drift = max((latents - y_hat).abs().max().item() for latents in decoded)
        psnr = -10 * (model.synthesise(decoded[0]).clamp(0, 1) - x).square().mean().log10()
        print(
            f"{name}: {8 * len(file) / x[0, 0].numel():.3f} bits a pixel, {psnr:.1f} dB. Decoded "
            f"channels last and without oneDNN, the latents are within {drift:.0e}."
        )


if __name__ == "__main__":
    main()
