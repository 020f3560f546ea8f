# One card with 24 GB: a 4-bit base and a lower rank.
quantize: true
rank: 8
accumulation: 4
