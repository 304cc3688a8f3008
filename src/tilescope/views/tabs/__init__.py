"""One module or folder for each tab."""
