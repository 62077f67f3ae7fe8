import pytest
import torch
from support.program import relative_error
from torch.nn.functional import scaled_dot_product_attention


def draw(*shape):
    torch.manual_seed(1)
    return torch.randn(3, *shape).unbind()


def error_of(actual, inputs, **options):
    expected = scaled_dot_product_attention(*(one.cpu().double() for one in inputs), **options)
    return relative_error(actual.cpu().double().numpy(), expected.numpy())


@pytest.mark.parametrize("ranks", [1, 3])
def test_dense_attention_is_pytorchs(sparsp, device, ranks):
    inputs = [one.to(device) for one in draw(2, 3, 300, 64)]
    actual = sparsp.attention(*inputs, scale=0.2, sparsity="dense", ranks=ranks)
    assert error_of(actual, inputs, scale=0.2) < 1e-5


@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("int8", 0.03)])
def test_a_block_mask_is_followed(sparsp, device, precision, limit):
    inputs = [one.to(device) for one in draw(2, 2, 300, 128)]
    mask = (torch.rand(2, 5, 5) < 0.4) | torch.eye(5, dtype=torch.bool)
    mask[1, 2] = False
    actual = sparsp.attention(*inputs, block_mask=mask, block_size=64, ranks=2, precision=precision)
    by_token = mask.repeat_interleave(64, 1).repeat_interleave(64, 2)[:, :300, :300]
    assert error_of(actual, inputs, attn_mask=by_token) < limit


@pytest.mark.parametrize("grid", [None, (5, 14, 15)])
def test_the_default_stays_near_its_limit_of_error(sparsp, device, grid):
    inputs = [one.to(device, torch.bfloat16) for one in draw(1, 2, 1050, 64)]
    actual = sparsp.attention(*inputs, grid=grid)
    assert actual.dtype == torch.bfloat16 and error_of(actual, inputs) < 0.07


@pytest.mark.parametrize(
    ("shape", "options", "words"),
    [
        ((2, 64, 64), {}, "shape"),
        ((1, 1, 64, 50), {}, "50"),
        ((1, 1, 64, 64), {"is_causal": True}, "is_causal"),
        ((1, 1, 64, 64), {"grid": (2, 2, 2)}, "grid"),
        ((1, 1, 64, 64), {"grid": (-1, -8, 8)}, "grid"),
        ((1, 1, 64, 64), {"sparsity": "some"}, "some"),
        ((1, 1, 64, 64), {"precision": "fp4"}, "fp4"),
        ((1, 1, 64, 64), {"rank": 2}, "rank"),
        ((1, 1, 64, 64), {"block_mask": torch.ones(2, 2, dtype=torch.bool)}, "block_mask"),
    ],
)
def test_what_is_wrong_is_named(sparsp, shape, options, words):
    with pytest.raises(ValueError, match=words):
        sparsp.attention(*draw(*shape), **options)
