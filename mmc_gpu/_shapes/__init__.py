"""From labels to what a surveyor delivers: shapes, measures and outlines."""
