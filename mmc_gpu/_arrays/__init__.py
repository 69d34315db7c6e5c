"""Array tools that any stage may use, on either back end."""
