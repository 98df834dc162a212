"""The drawing routines of `isospan.plot`."""
