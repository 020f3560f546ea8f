"""Seven things that can change, from all five domains. Each stands in half of a scene, 64 pixels wide."""

from ..prop import Prop
from .light import Glass, Lamp
from .matter import Bar, Ice, Plant
from .motion import Ball, Pole

PROPS: tuple[type[Prop], ...] = (Ball, Lamp, Ice, Glass, Plant, Bar, Pole)
