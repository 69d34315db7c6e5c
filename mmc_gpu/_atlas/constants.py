"""The tuning constants for curves and surfaces. A *spacing* is a point's mean distance from its contacts."""

# Scales and passes
SUPPORT = 16  # cells in a fit: enough for the ten terms of a bent solid
NEAR = SUPPORT // 2  # cells that offer their fits to a point
COVER = 6  # a cell and its contacts. A site covers all but the last, so an octave is thrice as sparse.
PASSES = 3  # of voting and merging; after the first, fits are also confined to the segments found

# The cost of a fit: log(misfit) - SIZE * log(extent) + THICK * misfit / extent, and then the terms below
SIZE = 0.6  # a wall outvotes its scan lines because it is wide
THICK = 2.7  # a neighbourhood no wider than the noise underrates it
CURVE = 1.4  # taken off for a curve, so that a handful of wires is no sheet,
LENGTH = 0.15  # less this per log of its extent over its misfit, or a long scan line outvotes its wall
BEND = 0.54  # to each tangent, for a bend; or quadratics would round off every ridge
COHERENCE = 0.46  # the power of a cell's points by which the misfit of its mean counts more than theirs
LUCK = 1.6  # over the root of a fit's points: the best of many small fits is thin by chance
FLOOR = 0.065  # spacings of misfit that mean nothing
STEEP = 1.7  # per log of how far a fit is past the limits GAPS, ROUND and ROUGHER, or from an even spread
GAPS = 1.2  # how much wider a fit may be than its cells, laid side by side
STRIPES = 0.12  # the share of a disc that a cell of one line counts as filling; a lone ring is no sheet
EMPTY = 0.08  # the share of its extent that a fit must fill to be one at all

# Scan patterns
ROUND = 1.8  # the log of the ratio of a curve's two noises from which it may be a scan line
EXACT = 0.0018  # spacings of thickness within which a neighbourhood is exactly flat; also the least noise
PARALLEL = 60.0  # the power of how parallel exact fits are; slices are, and the faces of a model are not
PATTERN_FLOOR = 0.65  # added to FLOOR where all is exact and parallel
PATTERN_SIZE = 0.31  # added to SIZE there

# A point's vote
STRAY = 4.0  # deviations of the noise from which a point is off its fit,
BEYOND = 6.3  # and deviations along the fit from which it is
LAST_BEYOND = 3.7  # the same in the last vote, in which a tree in the plane of a roof has no other choice
RESIDUAL = 3.6  # the weight of both in its cost, as in Student's density
PRIOR = 0.14  # per log of the points in a fit's segment, so that scraps give way
UNCONFINED = 250.0  # the points that a fit counts as having if it belongs to no segment
CAUTION = 0.3  # taken off SIZE in the vote that learns the noise, so that relief is not learned as noise
ROUGHER = 0.65  # the log of a fit's noise over its points' own, from which it is relief
TWO_SHEETS = 0.95  # mean height over its RMS, which is 0.8 for noise and 1 for two sheets

# Links and merges
KINK = 5.3  # degrees between two exact fits at which agreement halves
TURN = 0.76  # the same in radians, over the fits' own thickness
STEP = 2.5  # the same for a step, in deviations of the noise
REACH = 2.1  # the widest gap within a cluster, in deviations of the fits or the segments beside it
AGREED = 0.43  # the mean agreement along a border from which two faces merge,
FIRST_AGREED = 0.55  # and the same in the first pass
TERRAIN = 0.8  # the share of AGREED that is waived for what is not flat, since ground has kinks
SURE = 0.75  # each round takes borders that agree this much less than those of the last
CREASE = 5.0  # an arc turns through 4 times its thickness from its middle to its end, in radians
FLAT = 2.0  # the variance about a shared flat that is allowed, over that about a segment's own,
ROLLING = 5.0  # which counts up to so many deviations of the noise: a sphere is no flat

# Clutter
THIN = 0.35  # noise over extent, from which a fit is no curve or surface
CLEARLY_THIN = 0.33  # the share of that below which a thinner fit is no surer
EVIDENCE = 6.8  # that a segment needs; each point gives the log of how much thinner than THIN it is,
FOLIAGE = 2.2  # less this times the share of thick points around it
SMALLEST = 15  # the default of `min_cluster_size`; fewer points can lie in a plane by chance

# With a count
CONTINUING = 0.1  # the cost of merging segments of one flat, over that of segments that touch
CLUMP_SPACING = 2.0  # times the cloud's usual spacing, up to which clutter is a blob and not stray returns
FAINT = 30.0  # on a link's strain, so that a spare label follows a crease too faint to part two segments
