"""The tuning constants for themes. A *resolution* is the weight that a link needs for each unit of price."""

GAP = 3.0  # with no count; if links faded sooner, each run of paraphrases would stand clear of its topic

# The price of a merge is its entropy, plus modularity's term times the root of AMPLE over the points.
AMPLE = 1_000_000

# Resolutions
ATOMS = 0.08  # gives groups of a few points
LEAF = 0.7  # presumed within an atom
USUAL = 0.0057  # coarser suits a few broad themes, and finer a fuzzy set of many
FINEST = 0.055
PLATEAU = 0.45  # nats to each factor of e in the resolution; where fewer are lost by merges, that is a level
SOFT = 0.02  # nats over which that gives way, so that the choice moves little with the sample
BLUR = 0.5  # the log of the range over which merges are counted, and by which the level is short of it

# Evidence for a merge
SEAM = 0.72  # the overlap on a border over that within; smooth clouds of any dimension have more
NECK = 1.5  # the log of how much weaker than those within its sides a seam's link may be, as a ring's is
UNSEEN = 0.045  # points' links with no overlap that are presumed on every border
NO_OVERLAP = 0.01  # so that a graph without triangles has no seams
PULL = 0.4  # per log of a link's weight over what it needs
SEALED = 0.12  # per log of how much harder a group is to cut in two than to cut off,
DULL, CLEAR = 2.0, 4.0  # between these

# Members
SMALLEST = 5  # rows in a cluster, by default; smaller groups are tight by chance
LEAP = 0.4  # one neighbour's squared distance over the next's; in a plane the typical first has a half
WATERTIGHT = 0.001  # the share of its weight that a cluster may leak and have no border to speak of
CENTRE_COPIES = 10  # of an average cluster's centre, when there are more that stand clear than the count
ADOPTING = 0.02  # the share of its weight that must lead to a cluster for a node to join it
ADOPTIONS = 6  # rounds; a group that was passed over is seldom more links deep
# A stray has under WEAK of the mean degree, under TORN of its links in its own cluster, and over LONELY times
# the median squared distance from its nearest. The fringe of a cluster, or a border, has only some of these.
WEAK, TORN, LONELY = 0.2, 0.6, 2.1

# Levels
FANS = (2, 8)  # the fewest and the most clusters, on average, in one of the level above
WORTH_A_LEVEL = 1.25  # times the clusters of the level above

# Whitening applies if TRIAL points, cut into parts of TRIAL_PART, then leak under CLEANER of what they did.
TRIAL, TRIAL_PART, CLEANER = 1000, 60, 0.7
