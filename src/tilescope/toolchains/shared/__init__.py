"""What several toolchains' adapters use."""
