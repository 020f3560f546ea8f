# Subject pools for the paper's 46 transitions. Model-written: the authors did not publish theirs.
# `deforms` marks the transitions that reshape much of the picture, which get the looser camera threshold.
translation:
  subjects: [toy car, hockey puck, cardboard box, billiard ball, suitcase, drawer, book, shopping cart, sled, coffee mug]
rotation:
  subjects: [spinning top, pinwheel, bicycle wheel, desk globe, door, gear, swivel chair, weather vane, potter's wheel, valve handle]
oscillation:
  subjects: [pendulum, playground swing, metronome, rocking chair, weight on a spring, hanging lamp, diving board, hammock, wind chime, punching bag]
gravity:
  subjects: [apple, tennis ball, feather, bunch of keys, pine cone, wooden block, bean bag, coin, scarf, sand in an hourglass]
buoyancy:
  subjects: [cork, rubber duck, egg in brine, ice cube, helium balloon, ping-pong ball, orange, paper boat, fishing float, sky lantern]
motion direction change:
  subjects: [billiard ball, basketball, marble, air hockey puck, toy train, football, pinball, shuttlecock, golf ball, robot vacuum]
compression:
  deforms: true
  subjects: [sponge, drink can, coil spring, marshmallow, pillow, stress ball, plastic bottle, ball of dough, paper cup, foam block]
tension:
  deforms: true
  subjects: [rubber band, resistance band, mozzarella, extension spring, taffy, knitted sleeve, cling film, bungee cord, slime, hair tie]
bending:
  deforms: true
  subjects: [plastic ruler, fishing rod, copper wire, bamboo cane, spoon, tree branch, playing card, archery bow, wooden shelf, drinking straw]
torsion:
  deforms: true
  subjects: [wet towel, liquorice rope, hot iron bar, ribbon, rubber hose, dough strip, rope, ice cube tray, sweet wrapper, empty bottle]
fracture:
  deforms: true
  subjects: [chocolate bar, chalk stick, dry twig, ceramic tile, ice sheet, biscuit, pencil, carrot, brick, dry spaghetti]
collapse:
  deforms: true
  subjects: [house of cards, sandcastle, block tower, tent, stack of cups, soufflé, stone cairn, pile of books, snow ledge, pyramid of cans]
alive to dead:
  deforms: true
  subjects: [tulip, basil plant, fern, sunflower, rose, bonsai, tomato plant, orchid, peace lily, tuft of grass]
decay:
  deforms: true
  subjects: [apple, banana, pumpkin, strawberry, tomato, fallen leaf, mushroom, peach, lettuce, log]
fruit ripening:
  subjects: [banana, tomato, strawberry, mango, bell pepper, blueberries, lemon, cherries, grapes, persimmon]
germination:
  deforms: true
  subjects: [bean, pea, sunflower seed, maize kernel, acorn, lentils, cress seeds, avocado stone, pumpkin seed, wheat grains]
mature to flower:
  deforms: true
  subjects: [rose bud, lily, cactus, cherry branch, lotus, amaryllis, peony, daffodil, hibiscus, dandelion]
seedling to mature:
  deforms: true
  subjects: [tomato seedling, maize seedling, sunflower seedling, lettuce seedling, bean vine, basil seedling, chilli seedling, radish seedling, cucumber vine, bamboo shoot]
active to dormant:
  deforms: true
  subjects: [cat, dog, hedgehog, dormouse, bear, tortoise, bat, snail, duck, fox]
dormant to active:
  deforms: true
  subjects: [kitten, puppy, ground squirrel, owl, lizard, frog, rabbit, hermit crab, lion, hamster]
disease to health:
  subjects: [wilted peace lily, yellowed lemon tree, mildewed rose, parched lawn, drooping basil, aphid-ridden bean plant, bleached coral, pale tomato plant, limp fern, shrivelled succulent]
health to disease:
  subjects: [rose leaf, tomato plant, vine leaf, wheat ear, potato plant, apple branch, cucumber leaf, coral, maize cob, lawn]
mold growth:
  subjects: [slice of bread, orange, cheese, strawberries, jam, cooked rice, damp wall, leather boot, tortilla, coffee grounds]
moss algae growth:
  subjects: [boulder, roof tiles, garden statue, aquarium glass, tree stump, brick wall, birdbath, wooden fence, stone steps, pond]
cooling:
  subjects: [glowing horseshoe, lava, molten glass, stove coil, charcoal, steaming soup, kiln-fired pot, steel ingot, toaster wire, thermometer]
heating:
  subjects: [iron rod, pot of water, slice of bread, egg in a pan, stove coil, popcorn kernels, copper sheet, marshmallow, steak, heat-sensitive mug]
condensation:
  subjects: [glass of iced water, bathroom mirror, window pane, drink can, pot lid, spectacles, spider web, cold pipe, terrarium, chilled grapes]
deposition:
  subjects: [window pane, fallen leaf, windscreen, freezer coil, wire fence, blades of grass, pine needles, metal railing, rose hip, chilled steel flask]
evaporation:
  subjects: [puddle, drops on a hot pan, wet footprint, dish of brine, wet shirt, dew on a leaf, wiped blackboard, wet pebble, spilled tea, mud flat]
freezing:
  subjects: [soap bubble, puddle, bottle of water, pond, dripping tap, ice cube tray, water drop, fountain, cup of juice, wet towel]
melting:
  deforms: true
  subjects: [ice cube, butter, chocolate, candle, ice cream, snowman, cheese, crayon, icicle, solder]
sublimation:
  deforms: true
  subjects: [dry ice block, dry ice pellets, iodine crystals, mothball, camphor tablet, frost on a stone, snow in dry wind, solid air freshener, menthol crystals, ice cube in a freezer]
light color change:
  subjects: [white vase, plaster bust, bedroom, theatre stage, aquarium, paper lantern, fountain, white trainers, fruit bowl, shop window]
light direction change:
  subjects: [sundial, chess piece, statue, egg, chair, potted cactus, sand dune, stone column, bicycle, wine bottle]
light intensity change:
  subjects: [desk lamp, chandelier, candle, street lamp, torch, fireplace, bedside lamp, string lights, room with blinds, oil lantern]
light temperature change:
  subjects: [living room, kitchen counter, white mug, office desk, snowy field, marble statue, bookshelf, bed linen, house front, dinner table]
occlusion:
  subjects: [curtain across a window, hand before a lamp, parasol over a table, cloud over a field, closing door, lampshade, book before a torch, window shutters, awning, folding screen]
clear to translucent:
  subjects: [shower door, glass of water with milk, smart glass, cooling wax, egg white, freezing water, sanded acrylic, swimming goggles, greenhouse pane, cooling coconut oil]
light reflection:
  subjects: [hand mirror, still lake, chrome kettle, puddle, polished floor, steel spoon, mirror ball, shop window, sunglasses, compact disc]
light refraction:
  subjects: [pencil in water, prism, magnifying glass, glass sphere, water drop, coin in a bowl, striped card behind a jar, pool floor, crystal pendant, laser beam in a tank]
intact to broken:
  deforms: true
  subjects: [plate, wine glass, egg, flowerpot, light bulb, window pane, piggy bank, walnut, watermelon, vase]
coating peeling:
  subjects: [painted door, wallpaper, park bench, car bonnet, varnished table, bottle label, boat hull, plaster wall, enamel sign, faux leather seat]
abrasion:
  subjects: [wooden plank, leather shoe, phone screen, steel pan, denim, skateboard deck, painted panel, scratch card, eraser, brass plate]
weathering:
  subjects: [iron gate, copper roof, sandstone statue, wooden shed, bicycle chain, brick wall, poster, padlock, garden chair, rope]
hardening:
  subjects: [wet concrete, clay bowl, epoxy resin, caramel, candle wax, plaster, melted chocolate, hot glue, mud brick, lava]
softening:
  deforms: true
  subjects: [butter, spaghetti in hot water, biscuit in tea, heated plastic sheet, glass rod in a flame, wet cardboard, modelling clay, gelatine sheet, dry sponge in water, rice paper]
