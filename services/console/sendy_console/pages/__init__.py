"""One module for each entry in the menus."""
