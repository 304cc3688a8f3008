import re

import tilescope as ts
from tilescope.readers.nvfuser import Propagation
from tilescope.views.tabs.propagation_graph import graph


def test_an_idle_step_back_shares_an_arrow_until_it_is_picked(tmp_path):
    first, second = (f"T{n}_g_float[ideviceIdx.x{n + 5}{{2}}] (DeviceMesh{{0 1}})" for n in (0, 1))
    (tmp_path / "fuser.log").write_text(
        f"Propagating shardings from {first} to T1_g_float[iS1{{2}}] in Forward for deviceIdx.x\n"
        f"Propagating shardings from {second} to {first} in Backward for streamIdx\n"
    )
    [fusion] = ts.open(tmp_path / "fuser.log").part(Propagation).fusions

    def arrows(lit):
        return re.findall(r"<title>(Step[^<]*)", graph(fusion, fusion.steps, None, lit))

    told = ["Step 1, Forward: gave deviceIdx.x", "Step 2, Backward: no change"]
    assert arrows(()) == ["\n".join(told)]
    assert arrows({2}) == told


def test_a_tensor_whose_outcome_is_never_printed_is_not_called_unsharded(tmp_path):
    source = "T0_g_float[ideviceIdx.x5{2}] (DeviceMesh{0 1})"
    (tmp_path / "fuser.log").write_text(
        f"Propagating shardings from {source} to T1_g_float[iS1{{2}}] in Forward for deviceIdx.x\n"
        f"Propagating shardings from {source} to T2_g_float[iS2{{2}}] in Forward for streamIdx\n"
    )
    [fusion] = ts.open(tmp_path / "fuser.log").part(Propagation).fusions
    labels = re.findall(r'class="sub"[^>]*>([^<]*)', graph(fusion, fusion.steps, None, ()))
    assert labels == ["DIDx", "DIDx?", "not sharded"]
