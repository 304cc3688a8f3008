"""Read the output of tt-triage, in any of its forms, into call stacks, running ops and checks."""
