"""The JSON API: thin skins on the Python one."""
