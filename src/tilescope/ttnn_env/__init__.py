"""Finding or building Tenstorrent's ttnn, and running a script on its mock device."""
