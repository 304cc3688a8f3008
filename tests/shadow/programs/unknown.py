"""Run with on_unmodelled set to continue."""

import pytest
import torch
import ttnn
from helpers import get, put, whole


def unknown(device):
    tensor = put(whole(1, 1, 32, 32), device)
    return ttnn.atan_bw(tensor, tensor)[0]


def test_downstream(device):
    x = whole(1, 1, 32, 32)
    known = put(x, device)
    result = ttnn.relu(ttnn.add(known, unknown(device)))
    assert get(result).isnan().all()
    assert get(ttnn.typecast(result, ttnn.bfloat4_b)).isnan().all()
    assert (ttnn.to_torch(ttnn.typecast(result, ttnn.int32)) == -(2**31)).all()
    assert "unknown" in repr(result)
    assert torch.equal(get(known), x)
    ttnn.add(known, known, output_tensor=result)
    assert torch.equal(get(result), 2 * x)


def test_through_the_host(device):
    again = put(get(unknown(device)) * 2, device)
    assert get(ttnn.gtz(again)).isnan().all()
    assert get(ttnn.gtz(unknown(device).cpu().to(device))).isnan().all()


def test_into_a_cache(device):
    cache = put(torch.zeros(2, 1, 32, 32), device)
    ttnn.fill_cache(cache, unknown(device), 0)
    assert get(cache).isnan().all()


def test_never_dumped(device, tmp_path):
    with pytest.raises(Exception, match="was not written"):
        ttnn.dump_tensor(tmp_path / "x.tensorbin", unknown(device))
    assert not list(tmp_path.iterdir())


def test_ignored_argument(device):
    """The one check here that needs to know Tilescope, to put in a model that forgets an argument."""
    from tilescope.shadow.call import GOLDEN, model

    model("ttnn.leaky_relu", label=GOLDEN)(lambda call: call[0].values)
    assert get(ttnn.leaky_relu(put(whole(32, 32), device), negative_slope=0.5)).isnan().all()


def test_bad_index(device):
    indices = put(torch.full((1, 32), 70), device, ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT)
    with pytest.raises(Exception, match=r"ttnn.embedding at .*unknown.py:\d+.*70"):
        ttnn.embedding(indices, put(whole(64, 32), device, layout=ttnn.ROW_MAJOR_LAYOUT))
