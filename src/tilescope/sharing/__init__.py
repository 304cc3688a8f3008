"""Taking a view to Binder: the folder to push, its link, and the tile in JupyterLab's launcher."""
