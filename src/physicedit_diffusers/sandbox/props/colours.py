"""The colours that props share."""

WOOD, STONE, LEAF = (150, 105, 70), (105, 112, 130), (60, 145, 80)
WATER = (40, 120, 215, 170)
PAINTS = ((215, 70, 60), (140, 80, 185), (235, 140, 30))
