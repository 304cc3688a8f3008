"""The app and its views. Only this package uses Panel, Bokeh and ipywidgets."""
