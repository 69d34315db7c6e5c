"""The tuning constants for the ground and the objects. Lengths are in plan cells, so no unit is assumed."""

CROWD = 3.0  # points to a plan cell
NOISIEST = 0.18  # the ground's noise from which cells are widened. Rough, thinly scanned land has up to 0.15.
# A face's noise: up to which it can be ground, be so in wider cells, and be solid. Scrub can be a thick face.
SMOOTH, COHERENT, SOLID = 0.25, 0.4, 1.5

# A step is what the slopes at both ends of a link leave unexplained.
STEEPEST = 1.0  # the slope from which terrain is a wall
UNEVEN = 0.08  # times the root of a link's length: the rise that is no step

# A cell's prominence along a line is the height over the width of the plateaus that it stands on.
PROMINENT = 0.1  # on two of its four lines, for it to be no ground in the last round,
DOUBLY = 4.0  # or this many times that on one, as across a bridge,
ENCLOSED = 0.35  # or this share of that on all four, as a wide hall is
LADDER = 1.7  # how much more each earlier round asks. Steps through foliage are rough, so that goes first.
ROUNDS = 4
OPEN = 0.27  # the worth of a plateau that runs off the scan, and may be a terrace
ROUGH = 2.0  # clutter's prominence counts this many times
SUNKEN = 0.4  # depth over width, on all four lines, of a false echo

# How far above the terrain a ground point may lie: in deviations of the noise, in cells, and per slope
NOISY, COARSE, SLOPING = 1.5, 0.11, 0.38
VOUCHED = 2.0  # times that noise, on a face that is mostly ground
BELOW = 3.0  # it may lie this many times as far below

# Objects
NEIGHBORS = 10  # of a voxel; two are linked if each lists the other
FIRM, LOOSE = 4.0, 0.4  # a link between faces, and one from a face to clutter. One within clutter is 1.
NECK = 3.0  # links over the root of the smaller side's voxels, from which two parts are one thing
VALLEY = 4.0  # two crowns' links count by this power of their height over the lower top
