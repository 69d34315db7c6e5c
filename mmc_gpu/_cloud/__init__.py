"""From the user's array to the points that a route works on."""
