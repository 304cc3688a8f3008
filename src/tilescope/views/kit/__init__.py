"""Components that know nothing of compilers."""
