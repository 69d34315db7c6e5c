"""The default method in plain NumPy, written to be read: slow, and sharing only its constants with the core.

Where the core pools moments, this goes back to the points. It is for clouds with no ties in their distances.
"""
