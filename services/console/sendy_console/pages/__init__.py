"""One module for each entry in the menus, or for a large page below one."""
