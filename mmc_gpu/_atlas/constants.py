"""The tuning constants for curves and surfaces. A *spacing* is a point's mean distance from its contacts."""

# Scales and passes
SUPPORT = 16  # cells in a fit: enough for the ten terms of a bent solid
NEAR = SUPPORT // 2  # cells that offer their fits to a point
COVER = 6  # a cell and its contacts. A site covers all but the last, so an octave is thrice as sparse.
PASSES = 3  # of voting and merging; after the first, fits are also confined to the segments found

# The cost of a fit: log(misfit) - SIZE * log(extent) + (misfit / extent / THIN)^2, and the terms below
SIZE = 0.63  # a wall outvotes its scan lines because it is wide
THIN = 0.36  # noise over extent, from which a fit is no curve or surface, and underrates the noise
CURVE = 1.63  # taken off for a curve, so that a handful of wires is no sheet,
LENGTH = 0.22  # less this per log of its extent over its misfit, or a long scan line outvotes its wall
BEND = 0.54  # to each tangent, for a bend; or quadratics would round off every ridge
LUCK = 1.6  # over the root of a fit's points: the best of many small fits is thin by chance
FLOOR = 0.065  # spacings of misfit that mean nothing for the choice of a fit,
FINE = 0.03  # and those that mean nothing as noise or as a step
STEEP = 1.7  # per log of how far a fit is past the limits GAPS, ROUND and ROUGHER, or from an even spread
GAPS = 1.2  # how much wider a fit may be than its cells, laid side by side
SLIVER = 0.15  # the least that a fit must fill of its extent, and what a line fills of its cell

# Scan patterns
ROUND = 1.2  # the log of the ratio of a curve's two noises from which it may be a scan line
EXACT = 0.0018  # spacings of thickness within which a neighbourhood is exactly flat; also the least noise
PARALLEL = 60.0  # the power of how parallel exact fits are; slices are, and the faces of a model are not
PATTERN_FLOOR = 0.65  # added to FLOOR where all is exact and parallel
PATTERN_SIZE = 0.31  # added to SIZE there

# A point's vote
STRAY = 4.0  # deviations from which something is no chance, such as a point's height over its fit
BEYOND = 6.3  # deviations along a fit that it reaches, until the last vote
RESIDUAL = 3.6  # the weight of both distances in a point's cost, as in Student's density
LAST_SAY = 0.33  # the weight of a fit's own cost in the last vote, or wide faces take the edges of narrow
PRIOR = 0.17  # per log of the points in a fit's segment, so that scraps give way
ROUGHER = 0.55  # the log of a fit's noise over its points' own, from which it is relief
TWO_SHEETS = 0.95  # mean height over its RMS, which is 0.8 for noise and 1 for two sheets

# Links and merges
KINK = 5.3  # degrees between two exact fits at which agreement halves
TURN = 0.9  # the same in radians, over the fits' own thickness
STEP = 2.5  # the same for a step, in deviations of the noise
REACH = 2.1  # the widest gap within a cluster, in units of what lies beside it
AGREED = 0.43  # the mean agreement along a border from which two faces merge
TERRAIN = 0.81  # the share of that which is waived for what is not flat, since ground has kinks
CREASE = 16.0  # with a count: how many times a crease outweighs a smooth border

# Clutter
FOLIAGE = 2.3  # a point's evidence is 1 - its fit's thickness - this times the share of its contacts astray
EVIDENCE = 6.8  # that a segment needs in all

# The defaults of two options
SMALLEST = 15  # `min_cluster_size`; fewer points can lie in a plane by chance
PATH_ANGLE = 25.0  # `alpha`, in degrees. Centres zigzag, and agreement does the fine work.
