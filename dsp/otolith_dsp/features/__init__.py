"""Feature views: the ways in which a `Sound` becomes numbers for a classifier."""
