"""The tuning constants for curves and surfaces. A *spacing* is a point's mean distance from its contacts.

In brackets is a range, tried for each alone, over which the scores move about as much as they do by chance.
"""

# Scales and passes
SUPPORT = 16  # cells in a fit: enough for the ten terms of a bent solid
NEAR = SUPPORT // 2  # cells that offer their fits to a point
COVER = 6  # a cell and its contacts. A site covers all but the last, so an octave is thrice as sparse.
PASSES = 3  # [3, 4] of voting and merging; after the first, fits are also confined to the segments found

# The cost of a fit: log(misfit) - SIZE * log(extent) + (misfit / extent / THIN)^2, and the terms below
SIZE = 0.63  # [0.57, 0.7] a wall outvotes its scan lines because it is wide
THIN = 0.36  # [0.36, 0.39] noise over extent, from which a fit is no curve or surface
CURVE = 1.63  # [1.63, 1.75] taken off for a curve, so that a handful of wires is no sheet,
LENGTH = 0.22  # [0.18, 0.22] less this per log of its slenderness, or a long scan line outvotes its wall
BEND = 0.54  # [0.48, 0.6] to each tangent, for a bend; or quadratics would round off every ridge
LUCK = 1.6  # [1.2, 1.6] over the root of a fit's points: the best of many small fits is thin by chance
FLOOR = 0.065  # [0.065, 0.08] spacings of misfit that mean nothing for the choice of a fit,
FINE = 0.03  # [0.022, 0.04] and those that mean nothing as noise or as a step
STEEP = 1.7  # [1.3, 2.2] per log of how far a fit is past GAPS, ROUND or ROUGHER, or from an even spread
GAPS = 1.2  # [narrow] how much wider a fit may be than its cells, laid side by side
SLIVER = 0.15  # [0.1, 0.22] the least that a fit must fill of its extent, and what a line fills of its cell

# Scan patterns
ROUND = 1.2  # [1.1, 1.5] the log of the ratio of a curve's two noises from which it may be a scan line
EXACT = 0.0018  # [narrow] spacings of thickness within which a fit is exactly flat; also the least noise
PARALLEL = 60.0  # [narrow] the power of how parallel exact fits are; slices are, and a model's faces are not
PATTERN_FLOOR = 0.7  # [0.65, 0.8] added to FLOOR where all is exact and parallel
PATTERN_SIZE = 0.31  # [0.2, 0.45] added to SIZE there

# A point's vote
STRAY = 4.0  # [3.6, 4.5] deviations from which something is no chance, such as a point's height over its fit
BEYOND = 6.3  # [5.3, 7.5] deviations along a fit that it reaches, until the last vote
RESIDUAL = 3.6  # [3.2, 3.9] the weight of both distances in a point's cost, as in Student's density
LAST_SAY = 0.33  # [0.15, 0.6] that of a fit's cost in the last vote, or wide faces take the edges of narrow
PRIOR = 0.17  # [0.12, 0.23] per log of the points in a fit's segment, so that scraps give way
ROUGHER = 0.55  # [0.45, 0.7] the log of a fit's noise over its points' own, from which it is relief
TWO_SHEETS = 0.95  # [0.93, 0.97] mean height over its RMS, which is 0.8 for noise and 1 for two sheets

# Links and merges
KINK = 5.3  # [4.3, 6.5] degrees between two exact fits at which agreement halves
TURN = 0.9  # [0.75, 1.15] the same in radians, over the fits' own thickness
STEP = 2.5  # [2.5, 3] the same for a step, in deviations of the noise
REACH = 2.1  # [1.7, 2.1] the widest gap within a cluster, in units of what lies beside it
AGREED = 0.43  # [0.37, 0.43] the mean agreement along a border from which two faces merge
TERRAIN = 0.81  # [0.77, 0.85] the share of that which is waived for what is not flat, since ground has kinks
CREASE = 16.0  # [8, 32] with a count: how many times a crease outweighs a smooth border

# Clutter. A point's evidence is 1 less its fit's thickness,
FOLIAGE = 2.3  # [1.8, 3] less this times the share of its contacts that lie on nothing
EVIDENCE = 6.8  # [4, 10] that a segment needs in all

# The defaults of two options
SMALLEST = 15  # `min_cluster_size`; fewer points can lie in a plane by chance
PATH_ANGLE = 25.0  # `alpha`, in degrees. Centres zigzag, and agreement does the fine work.
