"""What is around the tabs: the headline, the sidebar, the grid and the details."""
