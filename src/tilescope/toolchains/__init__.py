"""All that is particular to one toolchain, in a folder for each."""

from tilescope.toolchains.dace.toolchain import TOOLCHAIN as DACE
from tilescope.toolchains.golden.toolchain import TOOLCHAIN as GOLDEN
from tilescope.toolchains.nvfuser.toolchain import TOOLCHAIN as NVFUSER
from tilescope.toolchains.plain.toolchain import TOOLCHAIN as PLAIN
from tilescope.toolchains.pybuda.toolchain import TOOLCHAIN as PYBUDA
from tilescope.toolchains.ttmetal.toolchain import TOOLCHAIN as TTMETAL
from tilescope.toolchains.ttmlir.toolchain import TOOLCHAIN as TTMLIR
from tilescope.toolchains.ttnn_golden.toolchain import TOOLCHAIN as TTNN_GOLDEN

# Where two claim a command, the earlier one wins.
BUILT_IN = (GOLDEN, TTNN_GOLDEN, TTMLIR, PYBUDA, TTMETAL, DACE, NVFUSER, PLAIN)
